"""The registry of methods, shared by the chapters and the commands."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from fasbook._utils.validation import FasbookError, validate_choice
from fasbook.data.crops import CropConfig
from fasbook.features.iqa import FASS_FEATURES, IDA_FEATURES
from fasbook.models.estimators import can_score
from fasbook.models.factories import call_factory, load_factory
from fasbook.models.fusion import PAPER_ALPHA, Fusion
from fasbook.models.hardened import Ensemble, ForestMember
from fasbook.models.probe.classifier import LinearProbe
from fasbook.models.quality import QualityClassifier
from fasbook.models.settings import Settings
from fasbook.models.texture import LbpCascade, LbpForest, ScanningCascade

__all__ = ["METHODS", "Method", "find_method", "register_method"]

_FASS_CROP = CropConfig("mtcnn", 224)
_FASS_PAPER_CROP = CropConfig("mtcnn", 224, full_resolution=True)
_DEFAULT_CROP = CropConfig("mtcnn", 128, (1.6,))
_FOREST_PAPER_CROP = CropConfig("viola-jones", 128)
_PROBE_CROP = CropConfig("mtcnn", 224, (2.7,), detail_view=True)


@dataclass(frozen=True)
class Method:
    """An estimator factory and the crop that its estimator takes.

    Attributes
    ----------
    build : callable
        Maps `Settings` to an unfitted estimator.
    crop : CropConfig
    paper_crop : CropConfig, optional
        Replaces ``crop`` when ``settings.paper_crops`` is set.
    """

    build: Callable[[Settings], Any]
    crop: CropConfig = _DEFAULT_CROP
    paper_crop: CropConfig | None = None

    def get_crop_config(
        self, settings: Settings, manifest: pd.DataFrame | None = None
    ) -> CropConfig:
        """Return the crop under ``settings``, for a dataset with this ``manifest``."""
        crop = (self.paper_crop if settings.paper_crops else None) or self.crop
        is_whole_frame = manifest is not None and all(manifest.get("whole_frame", [False]))
        if crop is _FOREST_PAPER_CROP and is_whole_frame:
            crop = CropConfig("frame", crop.size)
        return settings.override_crop(crop)


def _build_quality(names: Sequence[str], learner: str, settings: Settings) -> Any:
    return QualityClassifier(names, learner, trees=settings.trees, random_state=settings.seed)


def _build_network(architecture: str, settings: Settings) -> Any:
    from fasbook.models.networks import NetworkClassifier  # imports torch

    return NetworkClassifier(
        "alexnet-bn" if architecture == "alexnet" else architecture,
        epochs=settings.scratch_epochs if architecture == "alexnet" else settings.epochs,
        batch_size=settings.batch_size,
        max_frames=settings.network_frames,
        last_stage_frames=settings.last_stage_frames,
        pretrained=settings.pretrained,
        random_state=settings.seed,
    )


def _build_fass(learner: str, alpha: Any, settings: Settings) -> Any:
    quality = _build_quality(FASS_FEATURES, learner, settings)
    return Fusion(_build_network("resnet50", settings), quality, alpha)


def _build_lbp_forest(settings: Settings) -> Any:
    return LbpForest(settings.color, trees=settings.trees, random_state=settings.seed)


def _build_lbp_cascade(settings: Settings) -> Any:
    return LbpCascade(
        settings.color, trees=settings.trees, layers=settings.layers, random_state=settings.seed
    )


def _build_scanning_cascade(settings: Settings) -> Any:
    windows, seed = settings.scan_windows, settings.seed
    return ScanningCascade(windows, trees=settings.trees, layers=settings.layers, random_state=seed)


def _build_probe(backbone: str, settings: Settings) -> Any:
    options: dict[str, Any] = {"pretrained": settings.pretrained, "random_state": settings.seed}
    return LinearProbe(backbone, examples=settings.examples, **options)


def _build_hardened(settings: Settings) -> Any:
    from fasbook.models.hardened.layout import PixelMember  # imports torch

    members = [
        _build_probe("clip", settings),
        ForestMember(trees=settings.trees, random_state=settings.seed),
        PixelMember(epsilon=5, epochs=12, random_state=settings.seed),
    ]
    return Ensemble(members, veto="pixel", examples=settings.examples, random_state=settings.seed)


_make_fass_method = partial(Method, crop=_FASS_CROP, paper_crop=_FASS_PAPER_CROP)
_make_forest_method = partial(Method, paper_crop=_FOREST_PAPER_CROP)

#: The registered methods by name. `register_method` adds to it.
METHODS: dict[str, Method] = {
    "robust": Method(partial(_build_probe, "clip"), _PROBE_CROP),
    "fast": Method(partial(_build_probe, "mobilenet"), _PROBE_CROP),
    "hardened": Method(_build_hardened, _PROBE_CROP),
    "quality-rf": _make_fass_method(partial(_build_quality, FASS_FEATURES, "rf")),
    "quality-svm": _make_fass_method(partial(_build_quality, FASS_FEATURES, "svm")),
    "resnet50": _make_fass_method(partial(_build_network, "resnet50")),
    "fass-rf": _make_fass_method(partial(_build_fass, "rf", PAPER_ALPHA)),
    "fass-svm": _make_fass_method(partial(_build_fass, "svm", PAPER_ALPHA)),
    "fass-rf-sweep": _make_fass_method(partial(_build_fass, "rf", "sweep")),
    "fass-svm-sweep": _make_fass_method(partial(_build_fass, "svm", "sweep")),
    "ida": _make_fass_method(partial(_build_quality, IDA_FEATURES, "svm")),
    "galbally": _make_fass_method(partial(_build_quality, ("galbally",), "svm")),
    "costa-pazo": _make_fass_method(partial(_build_quality, ("costa_pazo",), "svm")),
    "lbp-rf": _make_forest_method(_build_lbp_forest),
    "deep-forest": _make_forest_method(_build_lbp_cascade),
    "gsm-forest": _make_forest_method(_build_scanning_cascade),
} | {
    name: _make_forest_method(partial(_build_network, name))
    for name in ("alexnet", "vgg16", "resnet18", "cdcn", "vit-b16", "vit-s-adapter")
}


def register_method(name: str, factory: Callable, crop: CropConfig | None = None) -> None:
    """Add a method to `METHODS`, or replace the one with this name.

    Parameters
    ----------
    name : str
    factory : callable
        Returns an estimator of crops or a ``torch.nn.Module``. It receives the `Settings` if it has
        a parameter named ``settings``, and otherwise no argument.
    crop : CropConfig, default: the MTCNN box at 1.6×, 128 px

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> register_method("dummy", DummyClassifier, crop=CropConfig("mtcnn", 64))
    >>> METHODS.pop("dummy").crop.size
    64
    """
    if not callable(factory) or _is_torch_module(factory):
        raise FasbookError(f"factory must be a function that returns the estimator of {name!r}.")
    METHODS[name] = Method(partial(_build_user_estimator, factory), crop or _DEFAULT_CROP)


def find_method(method: Any) -> Method:
    """Resolve a method.

    Parameters
    ----------
    method : str, estimator or torch.nn.Module
        A string is a name in `METHODS`, or ``module:name`` for a factory as in `register_method`.
        The working directory is searched, and a ``crop`` attribute of the factory sets its crop.

    Returns
    -------
    Method
    """
    if not isinstance(method, str):
        return Method(partial(_prepare_estimator, method))
    if ":" in method and method not in METHODS:
        factory = load_factory(method)
        crop = getattr(factory, "crop", _DEFAULT_CROP)
        return Method(partial(_build_user_estimator, factory), crop)
    validate_choice("method", method, METHODS)
    return METHODS[method]


def _build_user_estimator(factory: Callable, settings: Settings) -> Any:
    return _prepare_estimator(call_factory(factory, settings), settings)


def _is_torch_module(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def _prepare_estimator(estimator: Any, settings: Settings) -> Any:
    """Wrap a bare torch module, validate the interface, and set each unset ``random_state``."""
    from sklearn.base import clone

    if _is_torch_module(estimator):
        from fasbook.models.networks import TorchClassifier

        return TorchClassifier(
            estimator,
            epochs=settings.epochs,
            batch_size=settings.batch_size,
            max_frames=settings.network_frames,
            random_state=settings.seed,
        )
    if isinstance(estimator, type) or not (can_score(estimator) and hasattr(estimator, "fit")):
        raise FasbookError(
            "A method must be a name, a torch module, or an object with fit and either "
            f"decision_function or predict_proba, not {estimator!r}."
        )
    parameters = estimator.get_params() if hasattr(estimator, "set_params") else {}
    unseeded = [k for k, v in parameters.items() if k.endswith("random_state") and v is None]
    if unseeded:
        return clone(estimator).set_params(**dict.fromkeys(unseeded, settings.seed))
    return estimator
