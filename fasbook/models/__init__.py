"""From numbers or crops to scores: forests, networks, fusion, detectors and their file."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
