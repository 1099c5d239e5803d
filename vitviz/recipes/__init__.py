"""From options to a figure and its side files, and back again. The app, the command and `redo` share it."""
