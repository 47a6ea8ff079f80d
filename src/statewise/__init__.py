"""Find which states change a system's behaviour, fit that dependence, and predict with honest uncertainty."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi load on first use, so that `statewise --help` imports neither pandas nor numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
