"""From files to labeled face crops: manifests, dataset readers, decoding, faces, the sample."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
