from copy import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from fasbook._utils import parallel
from fasbook._utils.validation import FasbookError
from fasbook.evaluation import run_apgd_attack
from fasbook.evaluation.surrogates import fit_lbp_surrogate
from fasbook.models import convert_to_tensor
from fasbook.models.hardened import Ensemble, ForestMember, Member
from fasbook.models.hardened.layout import LayoutMember


class ParityMember(Member):
    """A member that carries no information."""

    name = "parity"

    def extract_features(self, images):
        return images.sum(axis=(1, 2, 3))[:, None] % 2

    def fit_features(self, features, y):
        return self

    def score_features(self, features):
        return features[:, 0] - 0.5


def build_ensemble(**options):
    members = [ForestMember(trees=16), LayoutMember(epochs=6)]
    return Ensemble(members, **{"veto": "layout", "examples": 60, **options})


@pytest.fixture(scope="module")
def ensemble(scenes):
    return build_ensemble().fit(*(part[:32] for part in scenes))


def test_unseen_subjects_are_separated(ensemble, scenes):
    values, labels = ensemble.decision_function(scenes[0][32:]), scenes[1][32:]
    assert values[labels == 1].min() > values[labels == 0].max()


def test_veto_caps_the_vote_only_below_its_threshold(ensemble, scenes):
    model, log_odds = copy(ensemble), ensemble.member_margins(scenes[0])
    vote = model.weights_ @ [log_odds["forest"], log_odds["layout"]] + model.bias_
    assert (model.weights_ >= 0).all()
    model.veto_threshold_ = np.median(log_odds["layout"][scenes[1] == 1])
    veto, values = log_odds["layout"] - model.veto_threshold_, model.decision_function(scenes[0])
    is_vetoed = veto < 0
    assert (veto < vote)[~is_vetoed].any() and (vote[is_vetoed] > 0).any()
    assert values[~is_vetoed] == pytest.approx(vote[~is_vetoed])
    assert values[is_vetoed] == pytest.approx(np.minimum(vote, veto)[is_vetoed])


def test_uninformative_member_has_no_veto_and_a_small_weight(scenes):
    members = [ParityMember(), ForestMember(trees=16)]
    model = Ensemble(members, veto="parity", examples=200, simulate=False).fit(*scenes)
    log_odds = model.member_margins(scenes[0])
    assert (log_odds["parity"][scenes[1] == 1] >= model.veto_threshold_).all()
    parity, forest = model.weights_ * np.std(list(log_odds.values()), axis=1)
    assert parity < forest / 10


def test_fit_does_not_depend_on_thread_count(ensemble, scenes, monkeypatch):
    monkeypatch.setattr(parallel, "_get_core_count", lambda: 5)
    refitted = build_ensemble().fit(*(part[:32] for part in scenes))
    assert np.array_equal(*(model.decision_function(scenes[0]) for model in (refitted, ensemble)))


def test_out_of_fold_values_do_not_leak_the_subject():
    subjects = np.repeat(np.arange(40), 4)
    crops = np.random.default_rng(0).integers(256, size=(40, 32, 32, 3), dtype=np.uint8)[subjects]
    labels = subjects % 2  # predictable only by memorizing the subject
    model = Ensemble([ForestMember(trees=16)], augment=False, simulate=False)
    values = model.fit(crops, labels, subjects).oof_decision_values_
    assert np.mean((values > np.median(values)) == labels) < 0.75
    training_values = model.decision_function(crops)
    assert training_values[labels == 1].min() > training_values[labels == 0].max()


def test_differentiable_scorer_is_exact_and_masks_no_gradient(ensemble, scenes):
    crops = scenes[0][32:40:2]

    def build_exact_scorer(member):
        return lambda pixels: torch.tensor(member.decision_function(crops)).to(pixels)

    values = ensemble.get_differentiable_scorer(build_exact_scorer)(convert_to_tensor(crops))
    assert values.cpu().numpy() == pytest.approx(ensemble.decision_function(crops), abs=1e-3)
    scorer = ensemble.get_differentiable_scorer(lambda m: fit_lbp_surrogate(m, scenes[0][:32]))
    attacked = run_apgd_attack(scorer, ensemble.decision_function, crops, 0, 128, steps=20)
    assert (values < 0).all() and (ensemble.decision_function(attacked) >= 0).all()


def test_refit_changes_only_the_probe_member(tiny_probe, two_view_scenes):
    crops, labels, subjects = two_view_scenes
    model = Ensemble([replace(tiny_probe), ForestMember(trees=4)], examples=20)
    model.fit(crops[:32], labels[:32], subjects[:32])
    refitted = model.refit_head(crops[32:], labels[32:])
    before, after = (ensemble.member_margins(crops) for ensemble in (model, refitted))
    assert np.array_equal(before["forest"], after["forest"])
    assert not np.array_equal(before["probe"], after["probe"])


@pytest.mark.parametrize(
    "model", [Ensemble([]), Ensemble([ForestMember()] * 2), build_ensemble(veto="unknown")]
)
def test_invalid_members_or_veto_are_rejected(model, scenes):
    with pytest.raises(FasbookError, match="distinct names"):
        model.fit(*scenes)
