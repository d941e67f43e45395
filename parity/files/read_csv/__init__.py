"""Comparison of `read_table` with R's `read.csv`, on the columns that a model uses. It needs no R."""
