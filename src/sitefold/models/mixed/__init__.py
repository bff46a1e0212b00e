"""Regressions with a normal effect for each cluster."""
