"""Speed, memory and accuracy benchmarks against other libraries: `python -m benchmarks --help`."""
