"""Studies whose participants are enrolled one by one: with covariates, over time, and by level."""
