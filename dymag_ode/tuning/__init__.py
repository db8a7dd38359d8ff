"""Search for a config's best settings with Optuna, and report what was found."""
