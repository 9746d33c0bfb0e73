"""One module or package a benchmark: its rows, prompts and scores."""
