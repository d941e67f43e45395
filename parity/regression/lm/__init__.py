"""The linear model: fitting, summary, analysis of variance, influence and prediction."""
