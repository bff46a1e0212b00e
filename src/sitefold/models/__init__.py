"""Regression models on arrays and group codes."""
