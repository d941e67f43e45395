"""The causes of differences, each confirmed by reproducing the subject's values."""
