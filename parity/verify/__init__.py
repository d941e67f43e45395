"""Tolerances, comparison, diagnosis and laws."""
