"""The comparison of any Python value with the result of an R expression."""
