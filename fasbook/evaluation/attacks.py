"""Adversarial perturbations of crops, bounded in the L∞ norm.

Every attack takes and returns uint8 RGB crops of shape (n, height, width, 3). ``epsilon`` is the
largest change to a pixel, in gray levels out of 255. Label 1 is bona fide and label 0 an attack.
"""

from collections.abc import Callable

import numpy as np
import torch

from fasbook.models.base import DifferentiableScorer
from fasbook.models.networks.runtime import convert_to_tensor, get_chunk_size

#: The forest paper's ε in gray levels, if its pixels span 0 to 1, which it does not state.
PAPER_EPSILONS = {0.1: 26, 0.25: 64, 0.5: 128}

type ScoreFunction = Callable[[np.ndarray], np.ndarray]


def add_perturbation(images: np.ndarray, perturbation: np.ndarray | int) -> np.ndarray:
    """Add an integer ``perturbation``, in gray levels, to ``images``, and clip to uint8.

    Parameters
    ----------
    images : uint8 RGB array of shape (n, height, width, 3)
    perturbation : int or int array
        It must broadcast to the shape of ``images``.

    Returns
    -------
    uint8 array with the shape of ``images``
    """
    return np.add(images, perturbation, dtype=np.int16).clip(0, 255).astype(np.uint8)


def add_random_signs(images: np.ndarray, epsilon: int, seed: int = 0) -> np.ndarray:
    """Add ±``epsilon`` to every pixel of ``images`` at random: the control for an attack.

    Parameters
    ----------
    images : uint8 RGB array of shape (n, height, width, 3)
    epsilon : int
        The largest change to a pixel, in gray levels out of 255.
    seed : int, default=0

    Returns
    -------
    uint8 array with the shape of ``images``
    """
    signs = 2 * np.random.default_rng(seed).integers(2, size=images.shape, dtype=np.int16) - 1
    return add_perturbation(images, epsilon * signs)


def compute_gradient_signs(scorer: DifferentiableScorer, images: np.ndarray) -> np.ndarray:
    """Return the sign of the gradient of ``scorer``.

    For an attack crop it equals the sign of the cross-entropy's gradient, and does not underflow
    where the model is confident. FGSM adds ``epsilon`` times this.

    Parameters
    ----------
    scorer : callable
        Maps (n, 3, height, width) tensors in [0, 1] to (n,) differentiable decision values.
    images : uint8 RGB array of shape (n, height, width, 3)

    Returns
    -------
    int16 array with the shape of ``images``
        -1, 0 or 1 for each pixel and channel.
    """
    signs, size = np.empty(images.shape, np.int16), get_chunk_size()
    for start in range(0, len(images), size):
        pixels = convert_to_tensor(images[start : start + size]).requires_grad_()
        (gradient,) = torch.autograd.grad(scorer(pixels).sum(), pixels)
        signs[start : start + size] = gradient.sign().short().permute(0, 2, 3, 1).cpu().numpy()
    return signs


def run_pgd_attack(
    scorer: DifferentiableScorer, images: np.ndarray, epsilon: int, steps: int = 10, seed: int = 0
) -> np.ndarray:
    """Raise ``scorer`` by projected gradient steps of decreasing size (Madry et al., 2018).

    It never queries the target model, so it is the transfer attack.

    Parameters
    ----------
    scorer : callable
        Maps (n, 3, height, width) tensors in [0, 1] to (n,) differentiable decision values.
    images : uint8 RGB array of shape (n, height, width, 3)
    epsilon : int
        The largest change to a pixel, in gray levels out of 255.
    steps : int, default=10
        The number of gradient steps.
    seed : int, default=0
        Seeds the random starting point.

    Returns
    -------
    uint8 array with the shape of ``images``
        The last iterate.
    """
    rng = np.random.default_rng(seed)
    delta = rng.integers(-(epsilon // 2), epsilon // 2 + 1, images.shape, dtype=np.int16)
    for step in range(steps):
        step_size = int(np.ceil(epsilon / 2 * (1 - step / steps) ** 2))
        signs = compute_gradient_signs(scorer, add_perturbation(images, delta))
        delta = np.clip(delta + step_size * signs, -epsilon, epsilon)
    return add_perturbation(images, delta)


def run_apgd_attack(
    scorer: DifferentiableScorer,
    score_function: ScoreFunction,
    images: np.ndarray,
    threshold: float,
    epsilon: int,
    *,
    steps: int = 100,
    file_indices: np.ndarray | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Run Auto-PGD on the cross-entropy (Croce and Hein, 2020), a white-box attack.

    With two classes, the cross-entropy of an attack crop is monotonic in its score, so the score
    serves as the loss. Every iterate is rounded to uint8 before it is evaluated.

    Parameters
    ----------
    scorer : callable
        Gives the gradient. It maps (n, 3, height, width) tensors in [0, 1] to (n,) values.
    score_function : callable
        The model under attack, from uint8 crops to scores. It decides step sizes and success.
    images : uint8 RGB array of shape (n, height, width, 3)
        Attack crops.
    threshold : float
        A file is no longer attacked once its mean score reaches this.
    epsilon, steps : int
        The bound in gray levels, and the number of gradient steps.
    file_indices : int array of shape (n,), optional
        The file of each crop. By default, each crop is a file.
    seed : int

    Returns
    -------
    uint8 array with the shape of ``images``
        The highest-scoring version of each crop, which may be the original.
    """
    images, results = np.asarray(images), _BestCrops(score_function, images, file_indices)
    lower, upper = (add_perturbation(images, bound) for bound in (-epsilon, epsilon))
    noise = epsilon * (2 * np.random.default_rng(seed).random(images.shape, np.float32) - 1)
    current = np.clip(images + noise, lower, upper)
    previous, best = current.copy(), current.copy()
    step_sizes = np.full((len(images), 1, 1, 1), 2 * epsilon, np.float32)
    losses, best_losses, checkpoint_losses = np.full((3, len(images)), -np.inf)
    increase_counts, was_halved = np.zeros(len(images)), np.ones(len(images), bool)
    interval, checkpoint = 2 * [max(int(0.22 * steps), 1)]
    for step in range(steps + 1):
        if not len(rows := results.get_rejected_rows(threshold)):
            break
        new_losses = results.evaluate(rows, np.rint(current[rows]).astype(np.uint8))
        increase_counts[rows] += (new_losses > losses[rows]) & (step > 0)
        losses[rows] = new_losses
        is_improved = losses > best_losses
        best[is_improved], best_losses[is_improved] = current[is_improved], losses[is_improved]
        if step == checkpoint:
            # Where the loss oscillates or stalls, halve the step and restart from the best point.
            is_stalled = ~was_halved & (best_losses <= checkpoint_losses)
            was_halved = (increase_counts <= 0.75 * interval) | is_stalled
            step_sizes[was_halved] /= 2
            current[was_halved], losses[was_halved] = best[was_halved], best_losses[was_halved]
            checkpoint_losses[:], increase_counts[:] = best_losses, 0
            interval = max(interval - max(int(0.03 * steps), 1), int(0.06 * steps), 1)
            checkpoint += interval
        if step < steps and len(rows := results.get_rejected_rows(threshold)):
            x, bounds = current[rows], (lower[rows], upper[rows])
            signs = compute_gradient_signs(scorer, np.rint(x).astype(np.uint8))
            target = np.clip(x + step_sizes[rows] * signs, *bounds)
            momentum = 0.25 if step else 0
            update = (1 - momentum) * (target - x) + momentum * (x - previous[rows])
            previous[rows], current[rows] = x, np.clip(x + update, *bounds)
    return results.images


def run_square_attack(
    score_function: ScoreFunction,
    images: np.ndarray,
    threshold: float,
    epsilon: int,
    *,
    queries: int = 1000,
    file_indices: np.ndarray | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Run the Square attack (Andriushchenko et al., 2020), which needs no gradient.

    It starts from vertical stripes, then sets one random square at a time to ±``epsilon`` per
    channel, and keeps each change that does not lower the score.

    Parameters
    ----------
    score_function : callable
        The model under attack, from uint8 crops to scores.
    images : uint8 RGB array of shape (n, height, width, 3)
    threshold : float
        A file is no longer attacked once its mean score reaches this.
    epsilon : int
        The largest change to a pixel, in gray levels out of 255.
    queries : int, default=1000
        The maximum number of scores computed per crop.
    file_indices : int array of shape (n,), optional
        The file of each crop. By default, each crop is a file.
    seed : int, default=0

    Returns
    -------
    uint8 array with the shape of ``images``
        The highest-scoring version of each crop, which may be the original.
    """
    rng, results = np.random.default_rng(seed), _BestCrops(score_function, images, file_indices)
    count, height, width, _ = images.shape
    levels = np.array([-epsilon, epsilon], dtype=np.int16)
    current = add_perturbation(images, rng.choice(levels, (count, 1, width, 3)))
    scores = np.full(count, -np.inf)
    for query in range(1, queries):
        if not len(rows := results.get_rejected_rows(threshold)):
            break
        # The area halves on the authors' schedule.
        fractions = [0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8]
        area = 0.3 * height * width / 2 ** np.searchsorted(fractions, query / queries)
        side, candidates = int(np.clip(round(area**0.5), 1, min(height, width))), current[rows]
        for candidate, row in zip(candidates, rows if query > 1 else (), strict=False):
            top, left = rng.integers(height - side + 1), rng.integers(width - side + 1)
            window, delta = np.s_[top : top + side, left : left + side], rng.choice(levels, 3)
            if np.array_equal(add_perturbation(images[row][window], delta), candidate[window]):
                delta = -delta  # an unchanged candidate would waste the query
            candidate[window] = add_perturbation(images[row][window], delta)
        new_scores = results.evaluate(rows, candidates)
        is_kept = new_scores >= scores[rows]  # includes ties: a forest is piecewise constant
        current[rows[is_kept]], scores[rows[is_kept]] = candidates[is_kept], new_scores[is_kept]
    return results.images


class _BestCrops:
    """The highest-scoring version of each crop so far, starting from the original."""

    def __init__(
        self, score_function: ScoreFunction, images: np.ndarray, file_indices: np.ndarray | None
    ) -> None:
        self.score_function, self.images = score_function, np.array(images)
        self.scores = np.array(score_function(self.images), dtype=float)
        self.file_indices = np.arange(len(images)) if file_indices is None else file_indices

    def evaluate(self, rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Return the scores of ``candidates`` for ``rows``, and keep those that are higher."""
        scores = np.asarray(self.score_function(candidates))
        is_better = scores > self.scores[rows]
        self.images[rows[is_better]] = candidates[is_better]
        self.scores[rows[is_better]] = scores[is_better]
        return scores

    def get_rejected_rows(self, threshold: float) -> np.ndarray:
        """Return the crops of the files whose mean score is below ``threshold``."""
        sums = np.bincount(self.file_indices, self.scores - threshold)
        return np.flatnonzero(sums[self.file_indices] < 0)
