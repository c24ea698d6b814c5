"""The one conversion from a mean and a standard deviation that has no formula."""

MOMENT_FUNCTIONS = {}
