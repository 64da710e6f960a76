from .metrics import acer as acer
from .metrics import det_curve as det_curve
from .metrics import eer as eer
from .metrics import errors_by as errors_by
from .metrics import evaluate as evaluate
from .metrics import hter as hter
