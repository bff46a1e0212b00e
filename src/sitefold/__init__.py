"""Will this prediction model work at the next hospital, on the next patient, next year?

The public names are listed in __init__.pyi, and imported on first use so that the command line starts quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
