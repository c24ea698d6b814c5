"""The t-tests."""
