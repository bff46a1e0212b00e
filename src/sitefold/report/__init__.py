"""Formats a finished result."""
