# ---
# jupyter:
#   fasbook:
#     seconds: 25
#   jupytext:
#     formats: ipynb,py:percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The data
#
# **What is in this dataset, and how is it split?**
#
# A face recognizer will let in anyone who shows it the right face, and a photograph of that face
# often does. *Face anti-spoofing* is the check that comes first: is a living person in front of the
# camera? A live face is called **bona fide**. A print or a screen held up in its place is a
# **presentation attack**, and each kind of attack is a **species**.
#
# Before we train anything we count the files, cut out the faces, agree on how to count errors, and
# see how easily a careless split flatters a detector.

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
finder = None  # The face detector: mtcnn, viola-jones, given or frame.
margin = None  # The crop's side, as a multiple of the face box.
trees = None  # Trees in each forest.
frames = None  # Frames taken from each video.
overrides = None  # Other settings by name, such as {"device": "cpu"}.

# %% jupyter={"source_hidden": true}
# Imports, and the study that holds the data and the settings.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from fasbook.book import (
    Study,
    format_list,
    format_paragraph,
    plot_interactive_scores,
    plot_scores,
    show_images,
)
from fasbook.data import CropConfig, make_subject_splits
from fasbook.evaluation import eer
from fasbook.features import lbp
from fasbook.models import RandomForest, compute_error_rates, eer_threshold

study = Study.open(
    "01_data", overrides, data=data, protocol=protocol, bona_fide=bona_fide, layout=layout,
    preset=preset, seed=seed, out=out, show_faces=show_faces, finder=finder, margin=margin,
    trees=trees, frames=frames,
)  # fmt: skip
study.format_run_summary()

# %% [markdown]
# ## Files and splits
#
# A dataset becomes a *manifest*: a table with one row per image or video, giving its label, its
# subject (the person), its species and its split. Here is the summary, with anything that the
# reader of the dataset found worth a remark.

# %%
study.dataset

# %% [markdown]
# The three splits have three jobs. A model learns from **train**. Every choice about it, such as
# the threshold or when to stop, is made on **dev**. **Test** is only ever measured. When a dataset
# has no development split, we make one from some of the training subjects, with their own
# cameras or recordings where we can. Methods that cross-validate, such as the deep forest, learn
# from those subjects too, and make their choices on folds that left each subject out.

# %%
#| label: fig-splits
#| caption: Files of each species in each split.
manifest = study.manifest
live_first = manifest.sort_values(["label", "species"], ascending=[False, True])
ax = sns.countplot(live_first, x="split", order=["train", "dev", "test"], hue="species")
ax.set(xlabel="Split", ylabel="Files")
sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1), title="Species")

# %% jupyter={"source_hidden": true} tags=["remove-input"]
subjects = {split: set(rows["subject"]) for split, rows in manifest.groupby("split")}
shared_count = len(subjects["test"] & (subjects["train"] | subjects["dev"]))
live_count = manifest.query("split == 'test' and label == 'bona_fide'")["subject"].nunique()
format_paragraph(
    f"There are {len(subjects['train'])} training, {len(subjects['dev'])} development and",
    f"{len(subjects['test'])} test subjects.",
    f"Of the test subjects, {shared_count} also appear in training or development, so for them the"
    " test is one on new recordings, not on new people."
    if shared_count
    else "No test subject appears anywhere else, so the test is one on new people."
    if manifest["subject_known"].all()
    else "Some files name no subject, so one person may still be on both sides.",
    f"Only {live_count} test subjects have bona fide files, which makes every interval in this"
    " book rough, and probably too narrow."
    if live_count < 10
    else "",
)

# %% [markdown]
# ## From frames to faces
#
# Faces are personal data, so a page shows yours only if you set `show_faces`. Otherwise the
# pictures, and the numbers read off them, come from the synthetic sample or a public portrait.
# Every test result comes from your data.

# %%
#| label: fig-species
#| caption: Training frames, squeezed square, one species to a row. They are synthetic unless
#|   `show_faces` is set.
gallery = study.gallery()
full_frames = gallery.faces("train", CropConfig("frame", 192), max_files=24)
species = full_frames.files["species"].iloc[full_frames.file_indices].reset_index(drop=True)
examples = species.groupby(species).sample(
    5, replace=species.value_counts().min() < 5, random_state=0
)
show_images(full_frames.images[examples.index], examples, columns=5)

# %% [markdown]
# Some attacks give themselves away by an edge of paper or a bezel. Others fill the frame, and only
# their texture and color are wrong.
#
# FASS crops the box found by MTCNN, a small neural network [@zhang2016], and resizes it to 224
# pixels. The deep forest takes 128 pixels: the box of the older Viola–Jones detector [@viola2001]
# or, on two of its benchmarks, the whole frame. Viola–Jones misses many webcam faces, so only the
# `paper` preset uses it. The *margin* widens the square, and so decides how much of the
# surroundings a model gets to see.

# %%
#| label: fig-margins
#| caption: One attack at four crop margins. A crop stops growing at the edge of the frame.
#|   The face is synthetic unless `show_faces` is set.
margins = (1.0, 1.3, 1.6, 2.0)
views = gallery.faces("train", CropConfig("mtcnn", 128, margins), max_files=24)
attack = views.images[views.labels == 0][0]
show_images(np.split(attack, len(margins), axis=1), [f"margin {m}" for m in margins])

# %% [markdown]
# A face detector sometimes finds nothing. Such a file is never dropped: it is counted here, and it
# counts as a rejection in every error rate. An unreadable file says nothing about a detector, so it
# is counted too, but is in no rate.

# %%
#| label: tbl-faces
#| caption: Files by the outcome of face detection. Of several faces, the largest is cropped.
crops = {
    "FASS": study.get_crop_config("fass-rf"),
    "deep forest": study.get_crop_config("deep-forest"),
}
files = pd.concat(
    study.faces(split, crop).files.assign(crop=f"{paper}: {crop}")
    for paper, crop in crops.items()
    for split in ("train+dev", "test")
)
counts = files.assign(
    files=1,
    unreadable=files["status"] == "unreadable",
    no_face=files["status"] == "no_face",
    several_faces=files["faces"] > 1,
    frames_without_face=files["frames"] - files["crops"],
)
totals = counts.groupby(["crop", "label"])[list(counts.columns[-5:])].sum()
totals.rename(columns=lambda name: name.replace("_", " "))

# %% [markdown]
# ## Counting errors
#
# A detector gives each file a score, higher for bona fide, and accepts it if the score reaches a
# **threshold**. It can err in two ways. Take four attacks, four bona fide files, and a threshold of
# 0.65.

# %%
toy_labels = [0, 0, 0, 0, 1, 1, 1, 1]  # 0 is an attack and 1 is bona fide
toy_scores = [0.1, 0.2, 0.4, 0.6, 0.3, 0.5, 0.7, 0.8]
apcer, bpcer = compute_error_rates(toy_labels, toy_scores, threshold=0.65)
{"attacks accepted (%)": apcer, "bona fide rejected (%)": bpcer}

# %% [markdown]
# No attack gets in, and half of the bona fide files are rejected. These two rates, in percent,
# are the **APCER** and the **BPCER** of the ISO standard [@iso30107]:
#
# $$
# \text{APCER} = \frac{\text{attacks accepted}}{\text{attacks}}, \qquad
# \text{BPCER} = \frac{\text{bona fide rejected}}{\text{bona fide}}.
# $$ (eq-rates)
#
# Lowering the threshold trades one for the other. Where they meet is the **equal error rate**, or
# EER, which sums up a detector in one number.

# %%
{"EER (%)": eer(toy_labels, toy_scores), "threshold": eer_threshold(toy_labels, toy_scores)}

# %% [markdown]
# The EER picks its threshold with the answers in hand, which a deployed detector cannot do. So we
# also fix the threshold on development data and report what it gives on test data. The mean of the
# two rates there is the **HTER**. If the APCER is that of the worst species, as the standard asks,
# the mean is the **ACER**. [The metrics page](../docs/metrics.md) has the details.
#
# ## Why subjects stay together
#
# Frames of one person from one sitting are near copies. To see what that does, we cross-validate a
# simple texture classifier on the training data twice: once dealing frames into folds at random,
# and once keeping each subject in a single fold. Chapters 2 and 5 explain its parts, LBP and a
# random forest.

# %%
faces = study.faces("train+dev", study.get_crop_config("lbp-rf"))
X, y = lbp(faces.images, 8, 1, "ycbcr"), faces.labels
forest = RandomForest(study.settings.trees, random_state=seed)
folds = {
    "random frames": StratifiedKFold(3, shuffle=True, random_state=seed),
    "whole subjects": make_subject_splits(y, faces.subjects, seed),
}
held_out = {
    name: cross_val_predict(forest, X, y, cv=cv, method="predict_proba")[:, 1]
    for name, cv in folds.items()
}

# %%
#| label: fig-leak
#| caption: Held-out scores of the same classifier under two ways of making folds.
_, axes = plt.subplots(1, 2, sharex=True, sharey=True)
for ax, (name, scores) in zip(axes, held_out.items(), strict=True):
    plot_scores(y, scores, ax=ax).set_title(f"Folds of {name}: EER {eer(y, scores):.1f}%")

# %% jupyter={"source_hidden": true} tags=["remove-input"]
gaps = {name: s[y == 1].mean() - s[y == 0].mean() for name, s in held_out.items()}
format_paragraph(
    f"With random frames the classes' mean scores lie {gaps['random frames']:.2f} apart, and with",
    f"whole subjects {gaps['whole subjects']:.2f}.",
    "The first classifier looks surer because it has met each person before."
    if gaps["random frames"] > gaps["whole subjects"] + 0.02
    else "So these data do not show the leak. Video with named subjects usually does.",
    "Every fold from here on keeps a subject together.",
)

# %% [markdown]
# Now move the threshold over the scores for whole subjects, and watch one error become the other.

# %%
#| label: fig-threshold-slider
#| caption: Held-out scores for folds of whole subjects, and both errors at a threshold.
plot_interactive_scores(pd.DataFrame({"label": y, "score": held_out["whole subjects"]}))

# %% [markdown]
# ## The answer

# %% jupyter={"source_hidden": true} tags=["remove-input"]
attacks = manifest[manifest["label"] == "attack"]
missed_count = counts.groupby("crop")[["unreadable", "no_face"]].sum().sum(axis=1).max()
format_paragraph(
    f"The dataset has {len(manifest):,} files of {manifest['subject'].nunique()} subjects, and",
    f"{len(attacks):,} of them are attacks ({format_list(attacks['species'].unique())}).",
    "Every file gave a face crop."
    if missed_count == 0
    else f"{missed_count:,} files were unreadable or had no detected face.",
    "On training subjects that it had not seen, a simple texture classifier had an EER of",
    f"{eer(y, held_out['whole subjects']):.1f}%.",
)

# %% [markdown]
# **Limits.** Holding out subjects does not hold out the room, the camera or the printer. If all the
# attacks were filmed against one wall, a model can learn the wall, and no split of this dataset
# will show it. [Chapter 7](07_benchmarks.ipynb) tests across datasets for that reason.
#
# **Try it.** Set `margin = 1.0`, then `2.5`, and compare the EER for whole subjects. Is the
# classifier looking at the face, or at what surrounds it?
