"""What turns a loss into a method. The losses are in `trainables.methods.losses`."""
