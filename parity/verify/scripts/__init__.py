"""The checks of the models that an R script fits."""
