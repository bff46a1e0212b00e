"""Procedures that turn a training set into something that predicts."""
