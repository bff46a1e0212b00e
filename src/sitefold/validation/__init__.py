"""Joins a study, a design, models and measures into a result."""
