"""The A/B test."""
