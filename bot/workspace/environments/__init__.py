"""What makes a checkout ready to test: finding a recipe, caching its set-up, and installing that."""
