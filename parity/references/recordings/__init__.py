"""R's results, stored in files."""
