"""Multiple imputation of predictors, and predictions for rows with gaps.

docs/methods/missing-data.md has the method.
"""
