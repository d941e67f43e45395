"""The data types that the other packages share."""
