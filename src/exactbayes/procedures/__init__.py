"""The standard tests: tuned experiments on t, r, R² and counts."""
