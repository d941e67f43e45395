"""Tolerances derived from the conditioning of a case."""
