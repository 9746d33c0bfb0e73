"""The parts of a forward pass: batch layouts, length limits, fast paths and the output head."""
