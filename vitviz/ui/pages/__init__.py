"""A file for each page, each with a `show(sources)`."""
