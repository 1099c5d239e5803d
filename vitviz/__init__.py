"""See what a Vision Transformer attends to. __init__.pyi lists the names; each is imported when first used."""

import lazy_loader

from vitviz.importing import collector_paused

__version__ = "0.4.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = collector_paused()(__getattr__)
