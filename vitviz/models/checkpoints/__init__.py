"""Checkpoints as training scripts save them: reading one, what it tells, and putting it into a module."""
