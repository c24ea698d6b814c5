"""The ways to compute a study's chances, and the choice among them."""
