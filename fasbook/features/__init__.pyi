from .color_spaces import convert_color_space as convert_color_space
from .iqa import ALL_FEATURES as ALL_FEATURES
from .iqa import FASS_FEATURES as FASS_FEATURES
from .iqa import QualityFeatures as QualityFeatures
from .iqa import quality as quality
from .texture import SCALES as SCALES
from .texture import compute_lbp_codes as compute_lbp_codes
from .texture import lbp as lbp
