"""Watching a forward pass, and the named ways of changing one."""
