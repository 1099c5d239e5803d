"""Sheets of maps and plots as data, and their drawing for print and for the page."""
