"""One module for each package, with the views of its results."""
