"""Laws with no closed form: sums, products, extremes and averages of other laws, and their tables."""
