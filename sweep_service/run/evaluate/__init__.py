"""`sweep evaluate`: a benchmark or a downstream task on one model, outside any sweep."""
