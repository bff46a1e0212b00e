"""The run: it prepares a plan, trains each candidate in each fold, and measures the predictions."""
