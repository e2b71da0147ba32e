"""Scores sweeps of video world model checkpoints."""

import lazy_loader

__version__ = "0.1.0"

# Importing the package loads nothing heavy; __init__.pyi lists what it exports.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
