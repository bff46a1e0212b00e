"""Measures of a risk by a horizon, where follow-up can end before it."""
