"""All of the project's R code."""
