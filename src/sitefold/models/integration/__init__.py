"""Integrals of the logistic likelihood over clusters' normal effects."""
