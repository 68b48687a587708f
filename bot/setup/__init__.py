"""Getting a deployment to work: `wizard` writes its settings, and `doctor` checks them against the world."""
