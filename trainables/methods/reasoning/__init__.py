"""Methods that learn to solve problems from worked solutions or final answers."""
