"""Scoring a model's maps over a data set."""
