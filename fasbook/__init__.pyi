from . import book as book
from . import data as data
from . import evaluation as evaluation
from . import experiments as experiments
from . import features as features
from . import models as models
from ._utils.validation import FasbookError as FasbookError
from .models import load_model as load_model

__version__: str
