"""Whether a sweep may use a run folder, and how the folder is made ready for it."""
