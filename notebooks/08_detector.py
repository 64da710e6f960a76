# ---
# jupyter:
#   fasbook:
#     methods: [fast, robust]
#     min_training_subjects: 2
#     seconds: 330
#   jupytext:
#     formats: ipynb,py:percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A detector to keep
#
# **Which detector should I deploy, and at what threshold?**
#
# The papers' methods learn every cue from one dataset, so they can depend on its camera and its
# light. The book's own detectors, `robust` and `fast`, learn very little from it: a linear function
# of features that a pretrained network already knows. We see what they use, what they lose when the
# edge of the screen is out of view, and how to set a threshold. Then we save one.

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
examples = None  # Augmented and simulated training crops for fast and robust.
frames = None  # Frames taken from each video.
finder = None  # The face detector: mtcnn, viola-jones, given or frame.
margin = None  # The crop's side, as a multiple of the face box.
trees = None  # Trees in each forest.
layers = None  # The most layers that a cascade may grow.
pretrained = None  # False starts every network from random weights.
overrides = None  # Other settings by name, such as {"device": "cpu"}.

# %% jupyter={"source_hidden": true}
# Imports, and the study that holds the data and the settings.
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from fasbook import book
from fasbook.evaluation import add_random_signs, compare_scores, errors_by
from fasbook.models import augment_crop, load_model, save_model, simulate_attack

study = book.Study.open(
    "08_detector", overrides, data=data, protocol=protocol, bona_fide=bona_fide, layout=layout,
    preset=preset, seed=seed, out=out, show_faces=show_faces, examples=examples, frames=frames,
    finder=finder, margin=margin, trees=trees, layers=layers, pretrained=pretrained,
)  # fmt: skip
study.format_run_summary()

# %% [markdown]
# ## Two views of a face
#
# An attack gives itself away in two places. Around the face there may be a bezel, a hand or the
# edge of a sheet. On the face there may be the grid of a screen or a printer, which shrinking the
# picture would erase. So each crop has a wide *context view*, and a *detail view* at the camera's
# own resolution.

# %%
#| label: fig-detector-pipeline
#| caption: The two branches of `robust` and `fast`. Only the linear head is trained.
book.plot_pipeline(
    [
        "Face box",
        ["Context\nview", "Detail\nview"],
        ["Frozen\nnetwork", "Fourier\nspectrum"],
        ["Linear\nhead", "Peak\npenalty"],
        "Score",
    ]
)
plt.show()

# %% [markdown]
# The network is CLIP's image encoder [@radford2021] in `robust`, and the much smaller MobileNetV3
# [@howard2019] in `fast`. With its features $f$, and the height $p$ of the highest peaks in the
# detail view's spectrum, the decision value is
#
# $$
# v = w \cdot f + b - \max(0,\; p - p_0).
# $$ (eq-detector)
#
# Skin has a smooth spectrum, so $p$ stays near the constant $p_0$ for a live face.
#
# The head $w$ uses whatever separates its training data, be it the print or the lamp. We therefore
# show it crops again with everything changed that should not matter, and turn bona fide crops into
# attacks of kinds that the dataset may lack.

# %%
#| label: fig-augmentation
#| caption: One bona fide context view, augmented (top) and turned into simulated attacks (bottom).
#|   The face is synthetic unless `show_faces` is set.
crop = study.get_crop_config("fast")
gallery = study.gallery().faces("train", crop, 12)
live, other = gallery.images[gallery.labels == 1][[0, -1], :, : crop.size]
rng = np.random.default_rng(1)
augmented = [augment_crop(live, rng) for _ in range(4)]
simulated = [simulate_attack(live, other, rng) for _ in range(5)]
titles = ["original", *["augmented"] * 4, *["simulated"] * 5]
book.show_images([live, *augmented, *simulated], titles, columns=5)

# %% [markdown]
# ## On the test split
#
# Here are both detectors beside the paper's forest, each at the threshold that it chose on held-out
# subjects. We also add random noise of 8 gray levels, which [chapter 6](06_robustness.ipynb) used
# against the forest. The `quick` preset does that on a subset of the test files.

# %%
#| label: tbl-detectors
#| caption: Test errors of the three detectors, on clean and on noisy crops.
detectors = {name: study.train(name) for name in ("robust", "fast", "deep-forest")}
clean, noisy = {}, {}
for name, detector in detectors.items():
    clean[name] = study.test(detector)
    faces = study.faces("test", detector.crop, study.settings.attack_files)
    faces = replace(faces, images=add_random_signs(faces.images, 8, seed))
    noisy[name] = study.test(detector, {"attack": "noise", "epsilon": 8}, faces)
book.format_metrics_table([*clean.values(), *noisy.values()])

# %%
#| label: fig-detector-det
#| caption: Clean test errors at every threshold. A detector with no errors runs along the edges.
scores = {name: study.get_scores(rows) for name, rows in clean.items()}
book.plot_det(scores)
plt.show()

# %% [markdown]
# An average can hide one species that is always accepted, or one person who never is. So we break
# the errors of `robust` down.

# %%
#| label: tbl-species
#| caption: Errors of `robust` by species.
robust = detectors["robust"]
by_species = errors_by(scores["robust"], robust.threshold, "species").set_index("species")
by_species[["files", "errors", "error_rate"]].rename(columns={"error_rate": "rate (%)"}).round(1)

# %%
#| label: fig-subjects
#| caption: Scores of `robust` by test subject. The line is the threshold.
book.plot_scores_by_subject(scores["robust"], robust.threshold)
plt.show()

# %% jupyter={"source_hidden": true} tags=["remove-input"]
book.format_paragraph(book.format_subject_diagnosis("robust", scores["robust"]))

# %% [markdown]
# ## Without the bezel
#
# An attacker can hold the screen so close that its edge is out of view. We imitate that by giving
# the same trained detectors a context view no wider than the face. This changes the bona fide crops
# too, which moves every score, so we compare EERs, which need no threshold.

# %%
#| label: fig-bezel
#| caption: Test EER with the usual context view, and with the surroundings cropped away.
#|   Bars are 95% intervals. The `quick` preset uses a subset of the test files.
views = {"with surroundings": crop, "face only": replace(crop, scales=(1.0,))}
by_view = [
    study.test(
        detectors[name],
        {"view": view.replace(" ", "-")},
        study.faces("test", config, 2 * study.settings.attack_files),
    )
    for name in ("robust", "fast")
    for view, config in views.items()
]
rows = pd.concat(by_view)
book.plot_rates(rows.assign(condition=rows["view"].str.replace("-", " ")))
plt.show()

# %% jupyter={"source_hidden": true} tags=["remove-input"]
losses = [compare_scores(*map(study.get_scores, by_view[i : i + 2][::-1])) for i in (0, 2)]
book.format_paragraph(
    f"Without the surroundings, the EER of robust changes by {losses[0]},",
    f"and that of fast by {losses[1]}.",
)

# %% [markdown]
# If your attackers can fill the frame, put such attacks into the training data.
#
# ## The threshold
#
# The two errors seldom cost the same. A bank fears the accepted attack, and a phone the rejected
# owner. The slider moves the threshold over the test scores. Use it to learn, not to choose: a
# threshold picked here would make the test figures worthless.

# %%
#| label: fig-detector-slider
#| caption: Test scores of `robust`, and both errors at a threshold.
book.plot_interactive_scores(scores["robust"], threshold=robust.threshold)

# %% [markdown]
# To choose properly, ask for a limit on APCER or BPCER. We ask for the strictest, 0%, on each in
# turn. It is met on held-out training subjects, and the test split shows if it holds on others.
# Where the default threshold already meets a limit on those subjects, nothing changes.

# %%
#| label: tbl-targets
#| caption: Test errors of `robust` at its default threshold, and with a limit on each error.
limits = [{"apcer": 0}, {"bpcer": 0}]
limited = [
    study.test(study.train("robust", **limit), {f"target_{k}": v for k, v in limit.items()})
    for limit in limits
]
book.format_metrics_table([clean["robust"], *limited], ["apcer", "bpcer"])

# %% [markdown]
# ## Save it and use it
#
# A detector is one file, with its crop, weights and threshold inside. We save ours, load it again,
# and score a few files as a user would.

# %%
with TemporaryDirectory() as directory:
    save_model(robust, Path(directory, "robust.fasbook"))
    loaded = load_model(Path(directory, "robust.fasbook"))
files = scores["robust"].groupby("label").head(2)
predictions = pd.DataFrame(loaded.score_files(files["path"]), index=files["label"])
predictions[["score", "threshold", "decision"]].round(3)

# %% [markdown]
# From a terminal, `calibrate` adapts the head to a few labeled frames from your camera, and
# `export` writes a graph that needs only ONNX Runtime. [The manual](../docs/deployment.md) has the
# details.
#
# ```sh
# fasbook train --data my-data --out door.fasbook
# fasbook calibrate door.fasbook --data my-camera --out door-2.fasbook
# fasbook export door-2.fasbook --out door.onnx
# ```
#
# ## The answer

# %% jupyter={"source_hidden": true} tags=["remove-input"]
comparisons = {name: compare_scores(scores["robust"], scores[name], "hter") for name in detectors}
better = [name for name, comparison in comparisons.items() if comparison.verdict == "fails"]
if better:
    advice = f"On these data, prefer {book.format_list(better)} to robust."
elif comparisons["fast"].verdict == "holds":
    advice = "On these data, deploy robust, unless the time per frame rules it out."
else:
    lowest = min(clean, key=lambda name: book.get_metric_value(clean[name], "hter"))
    advice = f"{lowest} has the lowest HTER, but these subjects do not settle the choice."
book.format_paragraph(
    f"At its own threshold robust has an HTER of {book.format_metric(clean['robust'], 'hter')}.",
    f"That differs from fast's by {comparisons['fast']}, and from the forest's by",
    f"{comparisons['deep-forest']}. {advice} Under noise, the share of attacks accepted is",
    book.format_list(f"{book.format_metric(r, 'apcer_pooled')} for {n}" for n, r in noisy.items())
    + ".",
)

# %% [markdown]
# **Limits.** One test split says little about a camera that it does not contain. [The
# manual](../docs/detectors.md) gives measurements across cameras. An attacker who has the model
# file and can edit the image defeats both detectors. For that threat there is `hardened`, which
# adds the forest and an adversarially trained veto [@wong2020] to `robust`, as the forest paper
# proposes [@cai2024].
#
# **Try it.** Add `"hardened"` to the detectors. What does its veto cost in BPCER?
