"""Models and predictions that were made elsewhere."""
