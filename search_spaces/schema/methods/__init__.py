"""Each method's settings, under the name that its code has in `trainables.methods`."""
