"""Pure functions of a trace, of a table or of weights."""
