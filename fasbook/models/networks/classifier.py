"""Classifiers of crops that wrap a torch module."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import nn

from fasbook._utils.device import get_compute_dtype, get_device
from fasbook._utils.validation import FasbookError, validate_choice
from fasbook.features.color_spaces import check_images
from fasbook.models.base import CropClassifier, DifferentiableScorer
from fasbook.models.estimators import LabeledImages
from fasbook.models.networks.architectures import ARCHITECTURES
from fasbook.models.networks.network import LogitAdapter
from fasbook.models.networks.runtime import apply_in_chunks
from fasbook.models.networks.training import configure_adamw, train_last_stage, train_network


class _ModuleClassifier(CropClassifier):
    """Scoring, gradients and export for both classifiers."""

    epochs: int
    random_state: int

    def _build_fitted_network(self, dtype: torch.dtype) -> nn.Module:
        raise NotImplementedError

    @contextmanager
    def _prepare_fit(self, images: np.ndarray, y: np.ndarray) -> Iterator[LabeledImages]:
        """Validate the training data, and seed torch without changing the caller's generator."""
        y = np.asarray(y)
        if y.shape != (len(check_images(images)),) or not set(y.tolist()) <= {0, 1}:
            raise FasbookError(f"y must have one label, 0 or 1, for each of {len(images)} images.")
        if self.epochs and len(set(y.tolist())) < 2:
            raise FasbookError("y must contain both classes: 1 (bona fide) and 0 (attack).")
        self.__dict__.pop("_networks", None)
        with torch.random.fork_rng(devices=[get_device()] if get_device().type == "cuda" else []):
            torch.manual_seed(self.random_state)
            yield LabeledImages(np.asarray(images), y.astype(int))

    @property
    def network(self) -> nn.Module:
        """The fitted module on the selected device, from (n, 3, h, w) in [0, 1] to (n,) logits."""
        check_is_fitted(self)
        device, dtype = key = get_device(), get_compute_dtype()
        networks = self.__dict__.setdefault("_networks", {})
        if key not in networks:
            networks[key] = self._build_fitted_network(dtype).to(device).requires_grad_(False)
        return networks[key]

    def decision_function(self, images: np.ndarray) -> np.ndarray:
        """Return the logits of bona fide, of shape (n,), for uint8 RGB crops."""
        return apply_in_chunks(self.network, check_images(images)).astype(float)

    def get_differentiable_scorer(self, surrogate_factory: Any = None) -> DifferentiableScorer:
        """Return `network`, which needs no surrogate."""
        return self.network

    def to_onnx(self, crop_shape: tuple[int, ...]) -> Any:
        """Export `decision_function` for one crop of shape (height, width, 3).

        Returns
        -------
        onnx.ModelProto
            From ``pixels``, float32 of shape (1, 3, height, width) in [0, 1], to ``logit`` (1,).
        """
        check_is_fitted(self)
        inputs = (torch.zeros(1, 3, *crop_shape[:2]),)
        network = self._build_fitted_network(torch.float32)
        program: Any = torch.onnx.export(
            network, inputs, input_names=["pixels"], output_names=["logit"], verbose=False
        )
        return program.model_proto

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_networks"}


class TorchClassifier(_ModuleClassifier):
    """A scikit-learn classifier of crops around any torch module.

    Training uses AdamW, class-balanced cross-entropy and horizontal flips. Scoring is in float32.

    Parameters
    ----------
    module : torch.nn.Module
        Maps RGB pixels of shape (n, 3, height, width) in [0, 1] to the logit of bona fide, of
        shape (n,) or (n, 1), or to (attack, bona fide) logits of shape (n, 2). It is copied, never
        modified. Parameters with ``requires_grad=False`` stay frozen.
    epochs : int
        The maximum number of epochs. 0 evaluates the module as it is.
    learning_rate : float
    patience, batch_size, max_frames, random_state : int
        As in `NetworkClassifier`.

    Attributes
    ----------
    module_ : torch.nn.Module
        The fitted copy, on the CPU and in evaluation mode.
    history_, best_epoch_
        As in `NetworkClassifier`. They are absent if ``epochs=0``.

    Examples
    --------
    >>> brightness = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 1))
    >>> y = np.arange(8) % 2
    >>> images = np.full((8, 16, 16, 3), 255 * y[:, None, None, None], np.uint8)
    >>> TorchClassifier(brightness, epochs=30, learning_rate=0.2).fit(images, y).score(images, y)
    1.0
    """

    def __init__(
        self,
        module: nn.Module,
        epochs: int = 5,
        *,
        learning_rate: float = 3e-4,
        patience: int = 5,
        batch_size: int = 32,
        max_frames: int = 0,
        random_state: int = 0,
    ) -> None:
        self.module = module
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.patience = patience
        self.batch_size = batch_size
        self.max_frames = max_frames
        self.random_state = random_state

    def fit(self, images: np.ndarray, y: np.ndarray, *, dev: LabeledImages | None = None) -> Self:
        """Train a copy of ``module`` on uint8 RGB crops, with early stopping on ``dev``."""
        if not isinstance(self.module, nn.Module):
            raise FasbookError(f"module must be a torch.nn.Module, not {self.module!r}.")
        with self._prepare_fit(images, y) as train:
            network = LogitAdapter(deepcopy(self.module)).to(get_device(), torch.float32)
            if self.epochs:
                recipe = configure_adamw(self.learning_rate, chunk_size=self.batch_size)
                train_network(network, recipe, train, dev, self)
        self.module_ = network.module.cpu().eval()
        return self

    def _build_fitted_network(self, dtype: torch.dtype) -> nn.Module:
        return LogitAdapter(deepcopy(self.module_)).eval()


class NetworkClassifier(_ModuleClassifier):
    """One of the papers' networks, trained with early stopping on development data.

    Parameters
    ----------
    architecture : str
        A key of `ARCHITECTURES`.
    epochs, patience : int
        Training ends after ``epochs``, or ``patience`` epochs after the lowest development loss.
        The weights of that epoch are kept.
    batch_size : int
    max_frames : int
        The crops sampled for each epoch, and the limit on development crops. 0 uses all.
    last_stage_frames : int
        If positive, a pretrained ResNet trains only its last stage, on the cached activations of
        this many crops. Other networks ignore it: see `trains_last_stage_only`.
    pretrained : bool
        Whether to start from timm's ImageNet weights, where the architecture has them.
    random_state : int

    Attributes
    ----------
    weights_ : dict of arrays
    history_ : array of shape (epochs, 3)
        The training loss, the development loss and the development EER in percent.
    best_epoch_ : int
        The epoch whose weights were kept, counted from 1.
    """

    def __init__(
        self,
        architecture: str = "resnet50",
        *,
        epochs: int = 100,
        patience: int = 5,
        batch_size: int = 64,
        max_frames: int = 0,
        last_stage_frames: int = 0,
        pretrained: bool = True,
        random_state: int = 0,
    ) -> None:
        self.architecture = architecture
        self.epochs = epochs
        self.patience = patience
        self.batch_size = batch_size
        self.max_frames = max_frames
        self.last_stage_frames = last_stage_frames
        self.pretrained = pretrained
        self.random_state = random_state

    @property
    def checkpoint_names(self) -> tuple[str, ...]:
        """The timm checkpoints that `fit` loads."""
        validate_choice("architecture", self.architecture, ARCHITECTURES)
        name = ARCHITECTURES[self.architecture].checkpoint_name
        return (name,) if name and self.pretrained else ()

    @property
    def trains_last_stage_only(self) -> bool:
        """Whether `fit` freezes all but the last stage."""
        is_resnet = self.architecture in ("resnet18", "resnet50")
        return is_resnet and self.pretrained and self.last_stage_frames > 0

    def fit(
        self,
        images: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None = None,
        dev: LabeledImages | None = None,
    ) -> Self:
        """Train on uint8 RGB crops, with early stopping on ``dev``. ``groups`` is unused."""
        is_pretrained, architecture = bool(self.checkpoint_names), ARCHITECTURES[self.architecture]
        train_function = train_last_stage if self.trains_last_stage_only else train_network
        with self._prepare_fit(images, y) as train:
            network: Any = architecture.build(architecture.checkpoint_name, is_pretrained)
            network.to(get_device(), memory_format=torch.channels_last)
            train_function(network, architecture.recipe, train, dev, self)
        self.weights_ = {k: v.cpu().numpy().copy() for k, v in network.state_dict().items()}
        return self

    def _build_fitted_network(self, dtype: torch.dtype) -> nn.Module:
        architecture = ARCHITECTURES[self.architecture]
        with torch.device("meta"):  # skips the initialization of weights that are replaced
            network: Any = architecture.build(architecture.checkpoint_name, False)
        network.load_state_dict({k: torch.tensor(v) for k, v in self.weights_.items()}, assign=True)
        _fold_batch_norms(network.eval())
        network.backbone.to(dtype, memory_format=torch.channels_last)
        return network


def _fold_batch_norms(network: nn.Module) -> None:
    """Merge each batch normalization into the plain convolution declared just before it."""
    for module in list(network.modules()):
        for (first, convolution), (second, norm) in pairwise(list(module.named_children())):
            if type(convolution) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(module, first, nn.utils.fuse_conv_bn_eval(convolution, norm))
                setattr(module, second, nn.Identity())
