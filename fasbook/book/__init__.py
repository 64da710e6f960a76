"""Formatting and plotting helpers for the chapters, the chapter runner and the site builder."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
