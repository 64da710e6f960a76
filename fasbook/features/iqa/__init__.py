"""Image-quality features: no-reference statistics that change when a face is recaptured.

Each feature is one module, listed in ``table``. The steps that they share are in ``picture``,
``filters``, ``scene_statistics``, ``distributions`` and ``pyramid``.
"""

from fasbook.features.iqa.extract import QualityFeatures, quality
from fasbook.features.iqa.picture import NiqeModel, to_grey
from fasbook.features.iqa.scene_statistics import mscn
from fasbook.features.iqa.table import ALL_FEATURES, FASS_FEATURES, IDA_FEATURES, get_column_names

__all__ = [
    "ALL_FEATURES",
    "FASS_FEATURES",
    "IDA_FEATURES",
    "NiqeModel",
    "QualityFeatures",
    "get_column_names",
    "mscn",
    "quality",
    "to_grey",
]
