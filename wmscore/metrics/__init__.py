"""Measures on arrays and tensors. The exports, listed in `__init__.pyi`, load on first use, so that only
the probes bring in torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
