"""Measure what the units and layers of a vision network represent."""

import lazy_loader

# Names resolve on first use, so that the command starts without importing torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
