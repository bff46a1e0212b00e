"""Regressions without cluster effects."""
