"""Each kind of figure in a file: its options, how it is built, and its function in `vitviz.figures`.

The command reads these files for --help, so they import the heavy libraries only where they build.
"""
