# ---
# jupyter:
#   fasbook:
#     methods: [resnet18]
#     min_training_subjects: 2
#     seconds: 190
#   jupytext:
#     formats: ipynb,py:percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Robustness
#
# **Who survives FGSM, plain noise, and an attacker who knows the defense?**
#
# An attacker who can edit the image file can add a faint perturbation, computed to push a model
# towards the wrong decision. The forest paper argues that trees on LBP are safe because they have
# no gradient, and reports an EER under 3% where the networks' EERs rise to between 35% and 50%
# [@cai2024]. We repeat its experiment, add the control that it lacks, and then attack the forest
# directly.

# %% jupyter={"source_hidden": true} tags=["parameters"]
# Parameters: open this cell to set `data` and `preset`. None takes the preset's value.
data = None  # A dataset's directory or manifest. None is the synthetic sample.
protocol = None  # A benchmark's protocol, such as "1", or "3.2" for a fold.
bona_fide = None  # The label of live faces, where labels such as 0 and 1 are ambiguous.
layout = None  # The meaning of each directory level, where it cannot be inferred.
preset = "quick"  # smoke, quick or paper.
seed = 0  # The seed of every random choice.
out = None  # The directory for results.csv and scores. None writes nothing.
show_faces = False  # Whether the page may show faces from your data.
networks = None  # Any of alexnet,vgg16,resnet18,cdcn,vit-b16,vit-s-adapter.
scratch_epochs = None  # The most epochs for AlexNet, which trains from scratch.
last_stage_frames = None  # Crops for a ResNet's last stage; 0 trains the whole network.
attack_files = None  # Test files in the paper's experiment; 0 for all.
adaptive_files = None  # Attack files in the attack suite.
steps = None  # Steps of PGD and APGD.
queries = None  # Queries of the Square attack.
frames = None  # Frames taken from each video.
finder = None  # The face detector: mtcnn, viola-jones, given or frame.
margin = None  # The crop's side, as a multiple of the face box.
trees = None  # Trees in each forest.
layers = None  # The most layers that a cascade may grow.
color = None  # The color space of LBP: rgb, hsv or ycbcr.
epochs = None  # The most epochs that a network trains for.
batch_size = None  # Images in a network's training batch.
network_frames = None  # Crops in a network's epoch; 0 for all.
pretrained = None  # False starts every network from random weights.
examples = None  # Augmented training crops for fast and robust.
overrides = None  # Other settings by name, such as {"device": "cpu"}.

# %% jupyter={"source_hidden": true}
# Imports, and the study that holds the data and the settings.
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from torch.nn.functional import softplus

from fasbook import book
from fasbook.data import CONTROLS
from fasbook.evaluation import PAPER_EPSILONS, add_perturbation, add_random_signs, compare_scores
from fasbook.experiments import NEAR_CHANCE_EER, assess_surrogate, attack_suite
from fasbook.features import compute_lbp_codes
from fasbook.models import convert_to_tensor

study = book.Study.open(
    "06_robustness", overrides, data=data, protocol=protocol, bona_fide=bona_fide, layout=layout,
    preset=preset, seed=seed, out=out, show_faces=show_faces, networks=networks,
    scratch_epochs=scratch_epochs, last_stage_frames=last_stage_frames, attack_files=attack_files,
    adaptive_files=adaptive_files, steps=steps, queries=queries, frames=frames, finder=finder,
    margin=margin, trees=trees, layers=layers, color=color, epochs=epochs, batch_size=batch_size,
    network_frames=network_frames, pretrained=pretrained, examples=examples,
)  # fmt: skip
study.format_run_summary()

# %% [markdown]
# ## The surrogate
#
# The paper's attack is a *transfer* attack. It takes the gradient of one network, the *surrogate*,
# and gives the perturbed crops to other models.

# %%
#| label: fig-transfer-pipeline
#| caption: The forest paper's transfer attack.
book.plot_pipeline(
    ["Test crop", "AlexNet's gradient", "Add ε × its sign", ["Networks", "LBP forests"], "EER"]
)
plt.show()

# %% [markdown]
# The paper's surrogate is AlexNet. Its gradient is only informative if it separates the classes, so
# we check that first. To train from scratch on a small dataset, ours has batch normalization and
# a high-pass filter on its input.

# %%
#| label: fig-surrogate-scores
#| caption: The surrogate's scores on clean test files, by subject.
surrogate = study.train("alexnet")
surrogate_metrics = assess_surrogate(study, surrogate)
study.record_rows("alexnet", pd.DataFrame(surrogate_metrics.items(), columns=["metric", "value"]))
faces = study.faces("test", surrogate.crop, study.settings.attack_files)
surrogate_scores = surrogate.score_faces(faces)
book.plot_scores_by_subject(surrogate_scores, surrogate.threshold)
plt.show()

# %% jupyter={"source_hidden": true} tags=["remove-input"]
surrogate_note = (
    "The surrogate is near chance on these subjects, so the results transferred from it are "
    "uninformative: a model that withstands them has not been shown to be robust."
    if surrogate_metrics["uninformative"]
    else ""
)
book.format_paragraph(
    book.format_subject_diagnosis("AlexNet", surrogate_scores),
    surrogate_note or f"It is usable as a surrogate, for which our limit is {NEAR_CHANCE_EER}%.",
)

# %% [markdown]
# ## FGSM
#
# Training changes a network's *weights* to lower its loss $L$. The fast gradient sign method (FGSM)
# changes the *pixels* $x$ to raise it, each by the same amount ε [@goodfellow2015]:
#
# $$
# x' = x + \varepsilon \, \operatorname{sign}\left(\nabla_x L\right).
# $$ (eq-fgsm)
#
# The sign does not depend on ε, so one backward pass serves every ε. `softplus` of the signed logit
# is the cross-entropy, in a form whose gradient does not round to zero.


# %%
def compute_fgsm_signs(images, labels):
    pixels = convert_to_tensor(images).requires_grad_()
    logits = surrogate.classifier.network(pixels)
    loss = softplus(logits * logits.new_tensor(1 - 2 * labels)).sum()
    (gradient,) = torch.autograd.grad(loss, pixels)
    return gradient.sign().permute(0, 2, 3, 1).short().cpu().numpy()


# %% [markdown]
# We count ε in gray levels out of 255, and store the result as an 8-bit image. The paper's 0.1,
# 0.25 and 0.5 are 26, 64 and 128 on this scale, if its pixels run from 0 to 1. Those are plainly
# visible, so we add 2 and 8.

# %%
#| label: fig-fgsm
#| caption: An attack crop under FGSM, with AlexNet's probability of bona fide. The crop is
#|   synthetic unless `show_faces` is set.
epsilons = (2, 8, *PAPER_EPSILONS.values())
gallery = study.gallery().faces("train", surrogate.crop, 12)
attack_crops = gallery.images[gallery.labels == 0]
crop = attack_crops[[surrogate.score_crops(attack_crops).argmin()]]
signs = compute_fgsm_signs(crop, np.array([0]))
versions = np.concatenate([add_perturbation(crop, e * signs) for e in (0, *epsilons)])
scores = zip((0, *epsilons), surrogate.score_crops(versions), strict=True)
book.show_images(versions, [f"ε = {e}: {score:.2f}" for e, score in scores])

# %% [markdown]
# LBP compares neighboring pixels, and on skin they differ very little. Here is the share of this
# crop's codes that change under *random* signs, with no gradient involved.

# %%
#| label: tbl-changed-codes
#| caption: LBP codes of the crop's green channel that random signs change.
noisy_crops = {e: add_random_signs(crop, e) for e in (0, 1, 2, 4, 8, 26)}
codes = {e: compute_lbp_codes(x[0, :, :, 1], points=8, radius=1) for e, x in noisy_crops.items()}
changed = {f"ε = {e}": round(100 * np.mean(codes[e] != codes[0])) for e in codes}
pd.DataFrame(changed, index=["Codes changed (%)"])

# %% [markdown]
# A model may therefore fail under FGSM because of the perturbation's direction, or merely because
# of its size. Random signs of the same ε are the control that tells the two apart.
#
# ## The paper's experiment
#
# We perturb the test crops with the function above and score them with each model, as the paper's
# Table 1 does. It does not say which class it perturbs, so we perturb both. The `paper` preset adds
# FASS, whose larger crop the surrogate resizes.

# %%
detectors = {name: study.train(name) for name in study.settings.network_names}
for color in ("rgb", "hsv", "ycbcr"):
    detectors[f"deep-forest {color}"] = study.train("deep-forest", color=color)
if preset == "paper":
    detectors["fass-rf"] = study.train("fass-rf")

# %%
tests = {}
for config in dict.fromkeys(detector.crop for detector in detectors.values()):
    faces = study.faces("test", config, study.settings.attack_files)
    batches = [slice(start, start + 16) for start in range(0, len(faces), 16)]
    signs = np.concatenate([compute_fgsm_signs(faces.images[b], faces.labels[b]) for b in batches])
    for attack, epsilon in [("fgsm", 0), *((a, e) for a in ("fgsm", "noise") for e in epsilons)]:
        if attack == "fgsm":
            perturbed = replace(faces, images=add_perturbation(faces.images, epsilon * signs))
        else:
            perturbed = replace(faces, images=add_random_signs(faces.images, epsilon, seed))
        for name in (name for name in detectors if detectors[name].crop == config):
            condition = {"attack": attack, "epsilon": epsilon}
            tests[name, attack, epsilon] = study.test(detectors[name], condition, perturbed)
transfer = pd.concat(rows.assign(method=name) for (name, *_), rows in tests.items())

# %%
#| label: fig-transfer-eer
#| caption: Test EER under FGSM from AlexNet and under random signs, with 95% intervals. The
#|   values of ε are spaced evenly, not to scale. 50% is chance.
book.plot_against_epsilon(transfer, "eer")

# %% [markdown]
# The paper's claim is that the forest's EER barely moves. We take that to mean a rise of less than
# 3 points, and test it at the paper's smallest ε with a paired bootstrap over subjects. A forest
# that is near chance on clean files has no accuracy to lose, so its verdict is uninformative. So is
# a pass under the FGSM of a surrogate near chance.

# %%
#| label: tbl-forest-claim
#| caption: The claim that a forest's EER rises by less than 3 points at ε = 26.
claims = {}
for name in (name for name in detectors if detectors[name].method == "deep-forest"):
    for attack in ("fgsm", "noise"):
        pair = (study.get_scores(tests[name, *key]) for key in [(attack, 26), ("fgsm", 0)])
        claims[name, attack] = compare_scores(*pair, metric="eer", tolerance=3)
uninformative = [
    (name, attack)
    for (name, attack), claim in claims.items()
    if claim.baseline_value >= NEAR_CHANCE_EER
    or (attack == "fgsm" and claim.verdict == "holds" and surrogate_metrics["uninformative"])
]
table = book.format_comparisons_table(claims)
table.insert(0, "Clean EER (%)", [round(claim.baseline_value, 1) for claim in claims.values()])
table.loc[table.index.isin(uninformative), "Verdict"] = "uninformative"
table

# %% [markdown]
# Where the paper reports the same method on the same dataset, its figure stands beside ours.

# %%
#| label: tbl-published-fgsm
#| caption: Measured and published errors.
book.compare_with_published(study.results, "deep-forest", 1)

# %% [markdown]
# The EER finds a new threshold for each ε, but a deployed detector keeps the one that it was given.
# Move ε to see the YCbCr forest's scores shift against that threshold. When both classes shift the
# same way, one error rate falls while the other rises.

# %%
#| label: fig-epsilon-slider
#| caption: The YCbCr forest's test scores under FGSM, and both errors at a threshold.
forest = detectors["deep-forest ycbcr"]
scores = pd.concat(
    study.get_scores(tests["deep-forest ycbcr", "fgsm", e]).assign(epsilon=e)
    for e in (0, *epsilons)
)
book.plot_interactive_scores(scores, "epsilon", 0, forest.threshold)

# %% [markdown]
# ## An attacker who knows the model
#
# A real attacker perturbs only attacks, wants them accepted, and keeps whichever method works:
#
# - **Noise** needs nothing.
# - **Transfer** needs a surrogate. PGD repeats FGSM in small steps [@madry2018].
# - **APGD** needs the model file. It is PGD with an adaptive step size [@croce2020], on the model's
#   own gradient. A forest has none, so we fit soft decision stumps on LBP counts to its outputs,
#   and the results name that `lbp-surrogate`.
# - **Square** needs only the model's scores. It changes random squares and keeps those that raise
#   the score [@andriushchenko2020]. The `quick` preset runs it at ε = 4 for the forest, and for
#   the network only where APGD leaves a file rejected.
#
# The `paper` preset adds a second surrogate, larger values of ε, and the detectors of
# [chapter 8](08_detector.ipynb). The attacker edits the crop, so resizing cannot weaken the
# perturbation, but neither can it move the face box.

# %%
network = study.train("resnet18")
targets, surrogates, suite_epsilons = [forest, network], [surrogate], (0, 2, 4, 8)
if preset == "paper":
    targets += [study.train(name) for name in ("fast", "robust", "hardened")]
    surrogates, suite_epsilons = [surrogate, network], (0, 2, 4, 8, 16, 26)
suites = []
for target in targets:
    square = suite_epsilons if preset == "paper" else (4,) if target is forest else None
    suites.append(attack_suite(study, target, surrogates, suite_epsilons, square_epsilons=square))
suite = pd.concat(suites)

# %%
#| label: fig-suite
#| caption: Attack files accepted at each model's threshold. `worst` keeps each file's best attack.
book.plot_attack_suite(suite)

# %% [markdown]
# A low count may mean a strong defense or a broken attack [@athalye2018]. An attacker with the
# gradient should beat one without it, so an APGD cell is marked † where it leaves files rejected
# and does no better than no attack or than Square.
#
# ## The cost to bona fide users
#
# A model that rejects everything noisy would look robust in [](#fig-suite). So we also give each
# model ordinary degraded frames of *both* classes: sensor noise, strong compression, blur and half
# the light. Here the face has to be detected again, too.

# %%
#| label: tbl-controls
#| caption: Test errors on degraded frames, with 95% intervals over subjects.
controls = {}
for target in targets:
    for degradation in (None, *CONTROLS):
        faces = study.faces("test", target.crop, study.settings.attack_files, degradation)
        rows = study.test(target, {"control": str(degradation or "none")}, faces)
        controls[target.method, str(degradation or "none")] = {
            book.METRIC_NAMES[metric]: book.format_metric(rows, metric)
            for metric in ("bpcer", "apcer_pooled")
        }
pd.DataFrame(controls).T

# %% [markdown]
# ## The answer

# %% jupyter={"source_hidden": true} tags=["remove-input"]
claim, control = (claims["deep-forest ycbcr", attack] for attack in ("fgsm", "noise"))
worst = suite.query("attack == 'worst'").pivot_table("value", "method", ["metric", "epsilon"])
counts = (
    f"{row['accepted_attacks', 4]:.0f} of {row['attack_files', 4]:.0f} past {method} "
    f"({row['accepted_attacks', 0]:.0f} unperturbed)"
    for method, row in worst.iterrows()
)
book.format_paragraph(
    f"At ε = 26, FGSM takes the YCbCr forest's EER from {claim.baseline_value:.0f}% to",
    f"{claim.value:.0f}%, and random noise to {control.value:.0f}%.",
    f"The verdict on the paper's claim is “{table.at[('deep-forest ycbcr', 'fgsm'), 'Verdict']}”.",
    surrogate_note,
    f"At ε = 4, an attacker who knows the model gets {book.format_list(counts)}.",
)

# %% [markdown]
# **Limits.** An attack that succeeds proves a weakness, but one that fails proves nothing about the
# next. All of these attacks edit the file. A printed perturbation has to survive a camera, which we
# have not tested.
#
# **Try it.** Negate the loss in `compute_fgsm_signs`, and AlexNet's EER falls instead of rising. Or
# raise `steps` to 100 and `queries` to 1000: counts that keep rising measured the attacker's
# budget, not the model.
