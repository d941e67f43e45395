"""The models that a user's Python port of an R script fits."""
