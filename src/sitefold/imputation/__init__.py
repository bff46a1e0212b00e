"""Multiple imputation of predictors, and predictions for rows with gaps. docs/missing-data.md has the method."""
