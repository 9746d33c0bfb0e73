"""Log-probabilities of labelled tokens, and the predictors that benchmarks call."""
