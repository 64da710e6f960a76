"""A linear head on a frozen network, with a penalty for periodic patterns."""

from collections.abc import Callable
from copy import copy
from dataclasses import KW_ONLY, dataclass
from threading import Lock
from typing import Any, ClassVar, Self

import numpy as np

from fasbook._utils.onnx_runtime import create_session
from fasbook._utils.parallel import get_thread_count, parallel_map
from fasbook._utils.validation import FasbookError, validate_choice
from fasbook.models.probe.backbones import BACKBONES
from fasbook.models.probe.ridge import RidgeHead, fit_ridge_heads

_PERIODICITY_ONSET = 1.45  # about the 85th percentile of bona fide webcam frames
_REFIT_WEIGHT = 0.5  # of a new camera's loss, against the training loss
_MAX_THREADS_PER_CROP = 4
_session_lock = Lock()  # so that threads do not each load the same graph


@dataclass(eq=False, repr=False)
class LinearProbe:
    """The classifier of ``robust`` and ``fast``. Once fitted, it scores without torch.

    A crop has two square views side by side: ``CropConfig(..., detail_view=True)``. The decision
    value is a ridge head on a frozen network's features of the context view, minus a penalty
    for spectral peaks in the detail view.

    Parameters
    ----------
    backbone : {"clip", "mobilenet"}
    examples : int
        The number of augmented and simulated samples to train on, beside the crops themselves.
    augment : bool
        Whether to vary the pose, light, camera and background.
    simulate : bool
        Whether to add attacks simulated from bona fide crops. Training without real attacks needs
        them.
    pretrained : bool
        ``False`` gives the backbone random weights, for tests.
    random_state : int

    Attributes
    ----------
    graph_ : uint8 array
        The serialized ONNX graph of the feature extractor.
    head_ : RidgeHead
    oof_decision_values_ : float array of shape (n,)
        The value of each training crop from a head that saw neither its subject nor its camera.
    """

    backbone: str = "clip"
    _: KW_ONLY
    examples: int = 1500
    augment: bool = True
    simulate: bool = True
    pretrained: bool = True
    random_state: int = 0

    name: ClassVar[str] = "probe"
    cross_validates: ClassVar[bool] = True
    supports_live_only: ClassVar[bool] = True
    uses_simulated_attacks: ClassVar[bool] = True

    @property
    def checkpoint_names(self) -> tuple[str, ...]:
        """The timm checkpoints that `fit` loads."""
        validate_choice("backbone", self.backbone, BACKBONES)
        return (BACKBONES[self.backbone].checkpoint,) if self.pretrained else ()

    def fit(self, images: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        """Fit the head.

        Parameters
        ----------
        images : uint8 RGB array of shape (n, size, 2 * size, 3)
        y : int array of shape (n,)
            1 for bona fide, 0 for an attack. All may be 1.
        groups : array of shape (n,) or (n, 2), optional
            The subject of each crop, and optionally its camera or recording.
        """
        from fasbook.models.probe.sampling import SamplePlan

        y = np.asarray(y, dtype=int)
        if not y.any() or (y.all() and not self.simulate):
            raise FasbookError("y needs bona fide crops, and also attacks unless simulate=True.")
        options = {"augment": self.augment, "simulate": self.simulate}
        plan = SamplePlan.draw(y, groups, self.examples, seed=self.random_state, **options)
        [features] = plan.extract_features(images, [self.extract_features])
        final, *fold_models = self.fit_subsets(features, plan.labels, plan.train_masks)
        self.head_: RidgeHead = final.head_
        values = plan.score_out_of_fold(features, [model.score_features for model in fold_models])
        self.oof_decision_values_ = values[: len(y)]
        return self

    def decision_function(self, images: np.ndarray) -> np.ndarray:
        """Return a value for each crop: about +1 for bona fide, and -1 or less for an attack."""
        return self.score_features(self.extract_features(images))

    def refit_head(self, images: np.ndarray, y: np.ndarray) -> Self:
        """Return a copy whose head also fits these crops of both classes, from a new camera."""
        features = self.extract_features(images)[:, :-1]
        return self._with_head(self.head_.refit(features, np.asarray(y, dtype=int), _REFIT_WEIGHT))

    def extract_features(self, images: np.ndarray) -> np.ndarray:
        """Return a row for each crop: the backbone's features, then the periodicity."""
        if images.ndim != 4 or images.shape[2:] != (2 * images.shape[1], 3):
            raise FasbookError(
                f"images has shape {images.shape}, but LinearProbe takes (n, size, 2 * size, 3): "
                "use a CropConfig with one scale and detail_view=True."
            )
        if not hasattr(self, "graph_"):
            from fasbook.models.probe.extractor import export_extractor  # imports torch

            self.size_ = images.shape[1]
            self.graph_ = export_extractor(*self._get_extractor_arguments())
        # One thread for each crop is the most efficient, but a lone crop would leave cores idle.
        is_batch = len(images) >= 4 * get_thread_count(-1)
        session = self._get_session(
            1 if is_batch else min(get_thread_count(-1), _MAX_THREADS_PER_CROP)
        )

        def run_graph(image: np.ndarray) -> np.ndarray:
            pixels = image.transpose(2, 0, 1)[None].astype(np.float32, order="C") / 255
            return session.run(None, {"pixels": pixels})[0]

        no_rows = np.empty((0, session.get_outputs()[0].shape[1]), np.float32)
        return np.vstack([no_rows, *parallel_map(run_graph, images)])

    def fit_subsets(
        self, features: np.ndarray, y: np.ndarray, masks: list[np.ndarray]
    ) -> list[Self]:
        """Return a copy fitted to each boolean mask of the rows of ``features``."""
        is_used = np.any(masks, axis=0)
        masks = [mask[is_used] for mask in masks]
        heads = fit_ridge_heads(features[is_used, :-1], y[is_used], masks)
        return [self._with_head(head) for head in heads]

    def score_features(self, features: np.ndarray) -> np.ndarray:
        """Return the decision value of each row of `extract_features`."""
        return self.head_.compute_values(features[:, :-1]) - _compute_penalty(features[:, -1])

    def get_differentiable_scorer(self, surrogate_factory: Any = None) -> Callable[[Any], Any]:
        """Return `decision_function` in torch, with float32 weights in place of int8."""
        from fasbook._utils.device import get_device
        from fasbook.models.probe.extractor import FeatureExtractor

        extractor = FeatureExtractor(*self._get_extractor_arguments()).to(get_device())
        coefficients, intercept = self.head_.get_linear_terms()

        def score_pixels(pixels: Any) -> Any:
            features = extractor(pixels)
            values = features[:, :-1] @ pixels.new_tensor(coefficients) + intercept
            return values - _compute_penalty(features[:, -1])

        return score_pixels

    def to_onnx(self, crop_shape: tuple[int, ...]) -> Any:
        """Export `decision_function` for one crop.

        Returns
        -------
        onnx.ModelProto
            From ``pixels``, float32 of shape (1, 3, height, width) in [0, 1], to ``logit`` (1,).
        """
        import onnx

        model = onnx.load_from_string(self.graph_.tobytes())
        coefficients, intercept = self.head_.get_linear_terms()
        head = onnx.parser.parse_graph("""
            head () => (float[1] logit) {
                head_value = MatMul(features, head_coefficients)
                head_periodicity = MatMul(features, head_selector)
                head_penalty = Max(head_periodicity, head_onset)
                head_difference = Sub(head_value, head_penalty)
                logit = Add(head_difference, head_offset)
            }""")
        constants = {
            "head_coefficients": np.r_[coefficients, 0],
            "head_selector": np.r_[np.zeros_like(coefficients), 1],
            "head_onset": _PERIODICITY_ONSET,
            "head_offset": intercept + _PERIODICITY_ONSET,
        }
        for name, value in constants.items():
            tensor = onnx.numpy_helper.from_array(np.asarray(value, np.float32), name)
            model.graph.initializer.append(tensor)
        model.graph.node.extend(head.node)
        model.graph.output[0].CopyFrom(head.output[0])
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_sessions"}

    def _get_session(self, thread_count: int) -> Any:
        with _session_lock:
            sessions = self.__dict__.setdefault("_sessions", {})
            if thread_count not in sessions:
                sessions[thread_count] = create_session(self.graph_.tobytes(), thread_count)
            return sessions[thread_count]

    def _get_extractor_arguments(self) -> tuple[Any, int, bool, int]:
        validate_choice("backbone", self.backbone, BACKBONES)
        seed = 0 if self.pretrained else self.random_state
        return BACKBONES[self.backbone], self.size_, self.pretrained, seed

    def _with_head(self, head: RidgeHead) -> Self:
        probe = copy(self)
        probe.head_ = head
        return probe


def _compute_penalty(periodicity: Any) -> Any:
    """Return the penalty for an array or a tensor."""
    return (periodicity - _PERIODICITY_ONSET).clip(min=0)
