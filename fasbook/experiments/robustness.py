"""The attack suite: noise, transfer, white-box and black-box attacks on one detector."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn import functional

from fasbook._utils.cache import cached
from fasbook._utils.parallel import show_progress
from fasbook._utils.validation import FasbookError
from fasbook.evaluation import attacks
from fasbook.evaluation.metrics import COUNT_METRICS, NEAR_CHANCE_EER, evaluate
from fasbook.evaluation.surrogates import find_gradient_source
from fasbook.experiments.experiment import Experiment, get_detector_condition
from fasbook.models.base import DifferentiableScorer
from fasbook.models.detector import Detector

_FILES_PER_BATCH = 8
# Attacks stop at the threshold, so metrics that depend on another threshold would be too low.
_SUITE_METRICS = ("apcer", "apcer_pooled", "bpcer", "acer", "hter", *COUNT_METRICS)

# Takes crops and the keywords epsilon, file_indices and seed. Returns the perturbed crops.
type _Attack = Callable[..., np.ndarray]


def assess_surrogate(experiment: Experiment, surrogate: Detector) -> dict[str, float]:
    """Return the metrics that qualify a transfer attack from ``surrogate``.

    ``surrogate_eer`` is its EER in percent on the clean test faces, and ``uninformative`` is 1 if
    that is at least `NEAR_CHANCE_EER`: the failure of such an attack shows no robustness.

    Parameters
    ----------
    experiment : Experiment
        Supplies the test faces, limited by the setting ``attack_files``.
    surrogate : Detector

    Returns
    -------
    dict of str to float
        ``surrogate_eer`` and ``uninformative``.
    """
    faces = experiment.faces("test", surrogate.crop, experiment.settings.attack_files)
    scores = surrogate.score_faces(faces)
    eer = evaluate(scores, resamples=0)["value"]["eer"]
    return {"surrogate_eer": eer, "uninformative": float(eer >= NEAR_CHANCE_EER)}


def attack_suite(
    experiment: Experiment,
    detector: Detector,
    surrogates: Sequence[Detector] = (),
    epsilons: Sequence[int] = (0, 2, 4, 8),
    *,
    square_epsilons: Sequence[int] | None = None,
    white_box: bool = True,
) -> pd.DataFrame:
    """Record a detector's errors under each attack at each ε, and under each file's worst case.

    Only attack files are perturbed. The settings ``adaptive_files``, ``steps`` and ``queries`` give
    their number and the attacks' budgets.

    Parameters
    ----------
    experiment : Experiment
    detector : Detector
    surrogates : sequence of Detector
        The sources of the gradients for transferred FGSM and PGD.
    epsilons : sequence of int
        Bounds on the change to a pixel, in gray levels from 0 to 255.
    square_epsilons : sequence of int, optional
        Where to run Square. By default, wherever APGD leaves a file rejected.
    white_box : bool, default=True
        False omits APGD, and Square by default.

    Returns
    -------
    DataFrame
        Result rows with the conditions ``attack`` (``noise``, ``fgsm-NAME``, ``pgd-NAME``,
        ``apgd``, ``square``, ``worst``), ``epsilon`` and, where one is used, ``gradient``. Beside
        the rates at the detector's threshold, the metrics are ``accepted_attacks`` (a count), those
        of `assess_surrogate` for a transfer attack, and ``white_box_failed`` for APGD: 1 if it
        leaves files rejected and does no better than no attack or than Square.
    """
    if not len(epsilons) or not all(isinstance(e, Integral) and 0 <= e <= 255 for e in epsilons):
        raise FasbookError(f"epsilons must be integer gray levels from 0 to 255, not {epsilons}.")
    settings, threshold = experiment.settings, detector.threshold
    faces = experiment.faces("test", detector.crop, 2 * settings.adaptive_files)
    is_attack = faces.labels == 0
    images, file_indices = faces.images[is_attack], faces.file_indices[is_attack]
    clean = detector.score_faces(faces)
    targets = (clean["label"] == "attack") & clean["score"].notna()

    def count_accepted(scores: pd.Series) -> int:
        return int((scores[targets] >= threshold).sum())

    def score_attack(attack: _Attack, epsilon: int, previous: pd.Series | None = None) -> pd.Series:
        """Return the files' scores, attacking only those that ``previous`` does not accept."""
        scores = (clean["score"] if previous is None else previous).copy()
        files = np.flatnonzero(targets & (previous is None or scores < threshold))
        if epsilon and len(files):
            arguments = (images, file_indices, files, int(epsilon), settings.seed)
            scores.iloc[files] = _score_attacked_files(attack, detector, *arguments)
        return scores if previous is None else scores.clip(lower=previous)

    # The attacks that never query the detector, as (condition, extra metrics, function).
    fixed_attacks: list[tuple] = [({"attack": "noise"}, {}, _add_noise)]
    for surrogate in surrogates:
        source = find_gradient_source(
            surrogate.classifier, _load_training_crops(experiment, surrogate)
        )
        scorer = partial(_score_resized_views, source.scorer, surrogate.crop.shape[:2])
        metrics = assess_surrogate(experiment, surrogate)
        gradient = surrogate.method if source.name == "own" else f"{surrogate.method}:{source.name}"
        functions: dict[str, _Attack] = {
            "fgsm": _run_fgsm,
            "pgd": partial(_run_pgd, settings.steps),
        }
        for name, function in functions.items():
            condition: dict[str, Any] = {
                "attack": f"{name}-{surrogate.method}",
                "gradient": gradient,
            }
            fixed_attacks.append((condition, metrics, partial(function, scorer)))
    run_square = partial(attacks.run_square_attack, detector.score_crops, queries=settings.queries)
    square = partial(run_square, threshold=threshold)
    if white_box:
        own_scorer, gradient = find_gradient_source(
            detector.classifier, _load_training_crops(experiment, detector)
        )
        run_apgd = partial(attacks.run_apgd_attack, own_scorer, detector.score_crops)
        apgd = partial(run_apgd, threshold=threshold, steps=settings.steps)

    # A crop that is valid at one ε is valid at every larger one, so these scores accumulate.
    apgd_scores = square_scores = worst_scores = clean["score"]
    results = []
    for epsilon in show_progress(sorted(set(epsilons)), f"Attacking {detector.method}"):
        trials = [(c, metrics, score_attack(f, epsilon)) for c, metrics, f in fixed_attacks]
        if white_box:
            apgd_scores = score_attack(apgd, epsilon, apgd_scores)
        has_rejections = white_box and epsilon > 0 and count_accepted(apgd_scores) < targets.sum()
        if has_rejections if square_epsilons is None else epsilon in square_epsilons:
            square_scores = score_attack(square, epsilon, square_scores)
            trials.append(({"attack": "square"}, {}, square_scores))
        if white_box:
            is_weak = count_accepted(apgd_scores) <= count_accepted(square_scores)
            metrics = {"white_box_failed": float(has_rejections and is_weak)}
            trials.append(({"attack": "apgd", "gradient": gradient}, metrics, apgd_scores))
        worst_scores = pd.concat([worst_scores, *(t[2] for t in trials)], axis=1).max(axis=1)
        for condition, metrics, scores in [*trials, ({"attack": "worst"}, {}, worst_scores)]:
            condition = condition | {"epsilon": epsilon, "target": "attacks"}
            metrics = metrics | {"accepted_attacks": count_accepted(scores)}
            table = clean.assign(score=scores)
            results.append(_record_attack(experiment, detector, table, condition, metrics))
    return pd.concat(results, ignore_index=True)


@cached
def _score_attacked_files(
    attack: _Attack,
    detector: Detector,
    images: np.ndarray,
    file_indices: np.ndarray,
    files: np.ndarray,
    epsilon: int,
    seed: int,
) -> np.ndarray:
    """Return the mean score of each of ``files`` under ``attack``."""
    means: list[float] = []
    for batch in batched(files, _FILES_PER_BATCH, strict=False):
        rows = np.flatnonzero(np.isin(file_indices, batch))
        options = {"file_indices": file_indices[rows], "seed": seed + int(batch[0])}
        scores = detector.score_crops(attack(images[rows], epsilon=epsilon, **options))
        means += pd.Series(scores).groupby(file_indices[rows]).mean().tolist()
    return np.array(means)


def _add_noise(images: np.ndarray, epsilon: int, seed: int, **_: Any) -> np.ndarray:
    return attacks.add_random_signs(images, epsilon, seed)


def _run_fgsm(scorer: Callable, images: np.ndarray, epsilon: int, **_: Any) -> np.ndarray:
    signs = cached(attacks.compute_gradient_signs)(scorer, images)  # shared by every ε
    return attacks.add_perturbation(images, epsilon * signs)


def _run_pgd(
    steps: int, scorer: Callable, images: np.ndarray, epsilon: int, seed: int, **_: Any
) -> np.ndarray:
    return cached(attacks.run_pgd_attack)(scorer, images, epsilon, steps, seed)


def _score_resized_views(scorer: DifferentiableScorer, size: tuple, pixels: torch.Tensor) -> Any:
    """Apply a surrogate to another method's crop, which may be several square views wide."""
    views = pixels.split(pixels.shape[2], dim=3) if size[0] == size[1] else [pixels]
    resize = partial(functional.interpolate, size=size, mode="bilinear", antialias=True)
    return sum(scorer(view if view.shape[2:] == size else resize(view)) for view in views)


def _load_training_crops(experiment: Experiment, detector: Detector) -> np.ndarray:
    """Return at most 600 training crops of both classes, for fitting an LBP surrogate."""
    images = experiment.faces("train", detector.crop, 240).images
    return images[:: len(images) // 600 + 1]


def _record_attack(
    experiment: Experiment, detector: Detector, scores: pd.DataFrame, condition: dict, metrics: dict
) -> pd.DataFrame:
    condition = get_detector_condition(detector) | condition
    rows = experiment.record_scores(detector.method, scores, detector.threshold, condition)
    extra_rows = pd.DataFrame(metrics.items(), columns=["metric", "value"])
    rows = pd.concat([rows[rows["metric"].isin(_SUITE_METRICS)], extra_rows], ignore_index=True)
    return experiment.record_rows(detector.method, rows, condition)
