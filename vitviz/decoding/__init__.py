"""From a file's bytes to its pixels, as its own tags describe them."""
