"""Package registries that a sandbox can read while their credentials stay on the host."""
