"""Live R: installation, the worker process and serialization."""
