"""Least squares with R's results: the implementation under test. It imports nothing from the verifier."""
