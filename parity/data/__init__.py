"""The user's columns, converted to R's vector and factor types."""
