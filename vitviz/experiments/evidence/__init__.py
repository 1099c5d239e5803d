"""The methods behind `vitviz.explain`, one to a file."""
