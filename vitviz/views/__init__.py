"""Each kind of figure, declared once."""
