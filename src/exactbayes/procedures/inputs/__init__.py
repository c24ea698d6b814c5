"""Values, columns or summaries, checked and brought down to statistics. Knows no test."""
