"""Settings of the methods that learn to solve problems."""
