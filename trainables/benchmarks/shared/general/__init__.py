"""Tests of general ability, with the prompts and scores of lm-evaluation-harness."""
