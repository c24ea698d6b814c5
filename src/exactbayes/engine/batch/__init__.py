"""One integrand for each of many data sets, all integrated at once."""
