"""The closed forms for one predictor."""
