"""Grids, tokens, attention, traces and maps: no model, and no drawing."""
