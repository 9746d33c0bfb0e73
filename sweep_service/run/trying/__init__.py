"""`sweep try`: one trial in the caller's own process, without Ray or MLflow."""
