"""From a formula and the predictors to the columns of a model."""
