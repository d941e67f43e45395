"""Distribution functions for tests and intervals."""
