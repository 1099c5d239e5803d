"""The explorer: one script that draws in the browser, and what Python sends it."""
