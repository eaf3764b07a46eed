"""What a network is shown: designs, 2-D shapes, rendered meshes and photographs."""

import lazy_loader

# Names resolve on first use, so that reading an image does not import Numba or pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
