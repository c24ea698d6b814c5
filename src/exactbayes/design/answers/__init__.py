"""What the methods of `Design` return."""
