"""The standard tests: tuned experiments on t, r, R² and counts. Importing one does not load the others."""
