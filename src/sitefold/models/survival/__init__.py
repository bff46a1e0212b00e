"""Proportional hazards models."""
