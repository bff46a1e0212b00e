"""What a result says of the patients and the predictors, beside the model's performance."""
