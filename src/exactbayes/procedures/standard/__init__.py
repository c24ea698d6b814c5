"""What every test of one parameter shares: its likelihood, its integrals, its experiment and its result."""
