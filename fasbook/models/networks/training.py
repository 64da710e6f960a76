"""The training loop of every network."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_scalar
from sklearn.utils.class_weight import compute_sample_weight
from torch import nn

from fasbook._utils.device import get_compute_dtype, get_device, to_device
from fasbook._utils.parallel import show_progress
from fasbook.models.estimators import LabeledImages
from fasbook.models.networks.network import LogitAdapter, LogitModule
from fasbook.models.networks.runtime import apply_in_chunks, convert_to_tensor
from fasbook.models.thresholds import compute_eer


def apply_random_flip(pixels: torch.Tensor) -> torch.Tensor:
    """Flip each image horizontally with probability 0.5."""
    return pixels.where(torch.rand_like(pixels[:, :1, :1, :1]) < 0.5, pixels.flip(3))


@dataclass(frozen=True)
class TrainingRecipe:
    """The optimizer and input pipeline of `train_network`."""

    make_optimizer: Callable[..., torch.optim.Optimizer]
    decay: float = 1.0  # the learning rate's factor per epoch
    chunk_size: int = 64  # images per pass; a larger batch accumulates gradients
    convert: Callable[[np.ndarray], torch.Tensor] = convert_to_tensor
    augment: Callable[[torch.Tensor], torch.Tensor] = apply_random_flip


def configure_adamw(learning_rate: float, **options: Any) -> TrainingRecipe:
    """Return a `TrainingRecipe` with fused AdamW and the given ``options``."""
    make_optimizer = partial(torch.optim.AdamW, lr=learning_rate, weight_decay=5e-4, fused=True)
    return TrainingRecipe(make_optimizer, **options)


def train_network(
    network: LogitModule,
    recipe: TrainingRecipe,
    train: LabeledImages,
    dev: LabeledImages | None,
    estimator: Any,
) -> None:
    """Train ``network`` in place, and leave it with the weights of the best epoch.

    ``estimator`` gives ``epochs``, ``patience``, ``batch_size``, ``max_frames`` and
    ``random_state``, and receives ``history_`` and ``best_epoch_``.
    """
    for name in ("epochs", "patience", "batch_size"):
        check_scalar(getattr(estimator, name), name, Integral, min_val=1)
    rng = np.random.default_rng(estimator.random_state)
    dev = _subsample(dev, estimator.max_frames, rng) if dev and estimator.max_frames else dev
    optimizer = recipe.make_optimizer([p for p in network.parameters() if p.requires_grad])
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, recipe.decay)
    history, best_loss = [], np.inf
    for epoch in show_progress(range(1, estimator.epochs + 1), "Training the network"):
        rows = _sample_rows(train.labels, estimator.max_frames or len(train.labels), rng)
        loss = _train_epoch(network.train(), recipe, optimizer, train, rows, estimator.batch_size)
        scheduler.step()
        dev_loss, dev_eer = _evaluate(network.eval(), recipe, dev) if dev else (np.nan, np.nan)
        history.append((loss, dev_loss, dev_eer))
        if epoch == 1 or not dev or dev_loss < best_loss:
            best_loss, estimator.best_epoch_ = dev_loss, epoch
            best_weights = deepcopy(network.state_dict())
        elif epoch - estimator.best_epoch_ >= estimator.patience:
            break
    estimator.history_ = np.array(history)
    network.eval().load_state_dict(best_weights)
    optimizer.zero_grad()


def train_last_stage(
    network: Any,
    recipe: TrainingRecipe,
    train: LabeledImages,
    dev: LabeledImages | None,
    estimator: Any,
) -> None:
    """Train only a ResNet's last stage and head, on activations that are computed once.

    It uses ``estimator.last_stage_frames`` training crops, and a quarter as many from ``dev``.
    """
    rng, layers = np.random.default_rng(estimator.random_state), list(network.backbone.children())
    index = layers.index(network.backbone.layer4)
    frozen = nn.Sequential(*layers[:index]).eval()

    def compute_activations(data: LabeledImages, count: int) -> LabeledImages:
        images, labels = _subsample(data, count, rng)
        with _autocast():
            maps = apply_in_chunks(lambda x: frozen(network.preprocess(x)).half(), images)
        return LabeledImages(maps, labels)

    train = compute_activations(train, estimator.last_stage_frames)
    dev = compute_activations(dev, estimator.last_stage_frames // 4) if dev else None
    recipe = replace(recipe, convert=lambda maps: to_device(maps).float(), augment=nn.Identity())
    last_stage = LogitAdapter(nn.Sequential(*layers[index:], network.head))
    train_network(last_stage, recipe, train, dev, estimator)


def _autocast() -> torch.autocast:
    is_enabled = get_compute_dtype() == torch.bfloat16
    return torch.autocast(get_device().type, torch.bfloat16, enabled=is_enabled)


def _train_epoch(
    network: LogitModule,
    recipe: TrainingRecipe,
    optimizer: torch.optim.Optimizer,
    train: LabeledImages,
    rows: np.ndarray,
    batch_size: int,
) -> float:
    labels = train.labels[rows]
    targets = np.array([labels, compute_sample_weight("balanced", labels)], np.float32)
    total_loss = torch.zeros((), device=get_device())
    # Batches have near-equal sizes, because batch normalization fails on a single image.
    batch_count = min(-(-len(rows) // batch_size), len(rows) // 2)
    for batch in np.array_split(np.arange(len(rows)), batch_count):
        optimizer.zero_grad()
        for chunk in np.array_split(batch, -(-len(batch) // recipe.chunk_size)):
            inputs = recipe.augment(recipe.convert(train.images[rows[chunk]]))
            chunk_labels, weights = to_device(targets[:, chunk])
            with _autocast():
                loss = (network.compute_loss(inputs, chunk_labels) * weights).sum() / len(batch)
            loss.backward()
            total_loss += loss.detach()
        optimizer.step()
    return total_loss.item() / batch_count


def _evaluate(network: LogitModule, recipe: TrainingRecipe, dev: LabeledImages) -> tuple:
    """Return the class-balanced cross-entropy and the EER in percent."""
    with _autocast():
        logits = apply_in_chunks(network, dev.images, recipe.convert).astype(float)
    losses = np.logaddexp(0, np.where(dev.labels == 1, -logits, logits))
    eer = compute_eer(dev.labels, logits)
    return np.mean(losses * compute_sample_weight("balanced", dev.labels)), eer


def _sample_rows(labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return at most ``count`` shuffled row indices, as class-balanced as ``labels`` allows."""
    order = rng.permutation(len(labels))
    rank_in_class = np.where(labels[order], np.cumsum(labels[order]), np.cumsum(1 - labels[order]))
    return rng.permutation(order[np.argsort(rank_in_class, kind="stable")[: max(count, 2)]])


def _subsample(data: LabeledImages, count: int, rng: np.random.Generator) -> LabeledImages:
    rows = np.sort(_sample_rows(data.labels, count, rng))
    return LabeledImages(data.images[rows], data.labels[rows])
