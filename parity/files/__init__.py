"""Readers for tabular data files."""

from parity.files.table import read_table

__all__ = ["read_table"]
