"""See what a Vision Transformer attends to. __init__.pyi lists the names; each is imported when first used."""

import lazy_loader

__version__ = "0.4.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
