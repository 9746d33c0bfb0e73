"""Reading users' files of rows (`rows`, `folders`, `hub`), and drawing batches (`sampling`)."""
