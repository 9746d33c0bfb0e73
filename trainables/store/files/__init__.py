"""Where a run folder's files are kept: a local or shared path, or S3."""
