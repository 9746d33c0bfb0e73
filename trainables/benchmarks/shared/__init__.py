"""What several benchmarks use: scores of words and tokens, resampling, general ability."""
