# ---
# jupyter:
#   fasbook:
#     methods:
#     - resnet50
#     min_training_subjects: 2
#     seconds: 220
#   jupytext:
#     formats: ipynb,py:percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Fusion
#
# **How should ResNet-50 and the quality features be weighed?**
#
# FASS combines two classifiers [@fass2023]. One reads seven quality features. The other is
# ResNet-50 [@he2016], which learns its own features from the pixels. Their scores are averaged with
# a weight α on the network. The paper chose α = 0.75 on Replay-Attack and used it everywhere. We
# train both classifiers, put their scores on one scale, sweep α, and test both weights.

# %% jupyter={"source_hidden": true} tags=["parameters"]
# Parameters: open this cell to set `data` and `preset`. None takes the preset's value.
data = None  # A dataset's directory or manifest. None is the synthetic sample.
protocol = None  # A benchmark's protocol, such as "1", or "3.2" for a fold.
bona_fide = None  # The label of live faces, where labels such as 0 and 1 are ambiguous.
layout = None  # The meaning of each directory level, where it cannot be inferred.
preset = "quick"  # smoke, quick or paper.
seed = 0  # The seed of every random choice.
out = None  # The directory for results.csv and scores. None writes nothing.
trees = None  # Trees in each forest.
epochs = None  # The most epochs that a network trains for.
network_frames = None  # Crops in a network's epoch; 0 for all.
last_stage_frames = None  # Train only the last stage, on this many crops; 0 trains all stages.
frames = None  # Frames taken from each video.
finder = None  # The face detector: mtcnn, viola-jones, given or frame.
margin = None  # The crop's side, as a multiple of the face box.
batch_size = None  # Images in a network's training batch.
pretrained = None  # False starts every network from random weights.
overrides = None  # Other settings by name, such as {"device": "cpu"}.

# %% jupyter={"source_hidden": true}
# Imports, and the study that holds the data and the settings.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

from fasbook.book import (
    CLASS_COLORS,
    Study,
    compare_with_published,
    format_comparisons_table,
    format_metric,
    format_metrics_table,
    format_paragraph,
    format_subject_diagnosis,
    format_unscored,
    format_verdict,
    get_class_names,
    plot_det,
    plot_interactive_scores,
    plot_pipeline,
    plot_scores_by_subject,
)
from fasbook.evaluation import compare_scores, evaluate
from fasbook.models import PAPER_ALPHA, Fusion, compute_cached_decision_values, find_method

study = Study.open(
    "04_fusion", overrides, data=data, protocol=protocol, bona_fide=bona_fide, layout=layout,
    preset=preset, seed=seed, out=out, trees=trees, epochs=epochs, network_frames=network_frames,
    last_stage_frames=last_stage_frames, frames=frames, finder=finder, margin=margin,
    batch_size=batch_size, pretrained=pretrained,
)  # fmt: skip
study.format_run_summary()

# %%
#| label: fig-fass-pipeline
#| caption: FASS. Calibration is our addition, as the paper does not say how it scales the scores.
branches = [["ResNet-50", "Features,\nforest or SVM"], ["Calibration", "Calibration"]]
plot_pipeline(["Face crop", *branches, "Weighted\nsum", "Threshold"])
plt.show()

# %% [markdown]
# ## Why two classifiers can beat one
#
# Here are two bona fide files and two attacks. At a threshold of 0.5 each classifier gets one file
# wrong, but not the same one, and its wrong score is close to the threshold.

# %%
toy = pd.DataFrame({"network": [0.9, 0.4, 0.1, 0.2], "features": [0.7, 0.9, 0.6, 0.3]})
toy.assign(mean=toy.mean(axis=1)).set_axis(["bona fide", "bona fide", "attack", "attack"])

# %% [markdown]
# The mean gets all four right. FASS generalizes it to
#
# $$
# s = \alpha \, s_\text{network} + (1 - \alpha) \, s_\text{features}.
# $$ (eq-fusion)
#
# This helps only if the classifiers make *different* errors, and makes sense only if 0.9 means the
# same from both.
#
# ## The two classifiers
#
# The network starts from ImageNet weights. After each epoch we measure its loss on the development
# split, and keep the weights of the best epoch.

# %%
#| label: fig-training
#| caption: ResNet-50's loss after each epoch. The dashed line marks the weights that are kept.
network = study.train("resnet50")
history = pd.DataFrame(network.classifier.history_, columns=["training", "development", "eer"])
history.index += 1
ax = sns.lineplot(history[["training", "development"]], markers=True)
ax.axvline(network.classifier.best_epoch_, color="0.2", linestyle="--")
ax.set(xlabel="Epoch", ylabel="Cross-entropy loss", ylim=(0, None))
ax.locator_params(axis="x", integer=True, min_n_ticks=1)

# %% jupyter={"source_hidden": true} tags=["remove-input"]
best_epoch = history.loc[network.classifier.best_epoch_]
format_paragraph(
    f"Epoch {best_epoch.name} of {len(history)} is kept, with a development loss of",
    f"{best_epoch['development']:.3f}, where guessing gives 0.693.",
    "To save time only the network's last stage is trained; the paper preset trains all of it."
    * network.classifier.trains_last_stage_only,
)

# %% [markdown]
# The quality classifier comes in two forms, a random forest and an SVM. The three outputs have
# different units: log-odds, a share of the trees' votes less one half, and a distance.
# *Calibration* fits a logistic curve to each on the development split, which turns it into a
# probability.

# %%
#| label: fig-calibration
#| caption: Decision values of the development crops, and the curves that calibrate them.
parts = {"resnet50": network} | {name: study.train(name) for name in ("quality-rf", "quality-svm")}
dev = study.faces("dev", network.crop)
classes, probabilities = get_class_names(dev.labels), {}
_, axes = plt.subplots(1, 3, figsize=(7.5, 2.7), sharey=True)
for ax, (name, detector) in zip(axes, parts.items(), strict=True):
    values = compute_cached_decision_values(detector.classifier, dev.images)
    probabilities[name] = detector.calibration(values)
    grid = np.linspace(values.min(), values.max(), 100)
    ax.scatter(values, dev.labels, c=[CLASS_COLORS[c] for c in classes], marker="|")
    ax.plot(grid, detector.calibration(grid), color="0.2")
    ax.locator_params(axis="x", nbins=4)
    ax.set(title=name, xlabel="Decision value")
axes[0].set(ylabel="Probability of bona fide")
plt.show()

# %% [markdown]
# Bona fide crops are the ticks along the top, and attacks along the bottom. The better a classifier
# separates them, the more of the range from 0 to 1 its curve covers. Now we can ask whether two
# classifiers fail on the same crops.

# %%
#| label: fig-agreement
#| caption: The probability of bona fide that each classifier gives to each development crop.
_, ax = plt.subplots(figsize=(5.4, 4))
style = {"hue": classes, "style": classes, "palette": CLASS_COLORS, "alpha": 0.7}
style |= {"hue_order": list(CLASS_COLORS), "style_order": list(CLASS_COLORS)}
sns.scatterplot(x=probabilities["resnet50"], y=probabilities["quality-rf"], ax=ax, **style)
ax.axhline(0.5, color="0.2", linewidth=0.8)
ax.axvline(0.5, color="0.2", linewidth=0.8)
ax.set(
    xlabel="ResNet-50", ylabel="Quality features, forest", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03)
)
sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1))

# %% jupyter={"source_hidden": true} tags=["remove-input"]
is_wrong = (pd.DataFrame(probabilities)[["resnet50", "quality-rf"]] >= 0.5).ne(dev.labels, axis=0)
format_paragraph(
    f"At a probability of 0.5 the network misclassifies {is_wrong['resnet50'].sum()} of {len(dev)}",
    f"crops, the forest {is_wrong['quality-rf'].sum()}, and both {is_wrong.all(axis=1).sum()}.",
    "At that threshold α matters only where they disagree: the upper left and the lower right.",
)

# %% [markdown]
# ## The sweep
#
# We try α from 0, the features alone, to 1, the network alone. Each gets a development EER, with a
# bootstrap interval over subjects. A small development split often gives many weights the same EER,
# even 0. So we also compute the *Brier score*, the mean squared distance between probability and
# label, which still changes when the ranking does not.

# %%
alphas = np.arange(21) / 20
dev_crops = dev.files.iloc[dev.file_indices].reset_index(drop=True)


def fuse_scores(alpha, part):
    fused = alpha * probabilities["resnet50"] + (1 - alpha) * probabilities[part]
    return dev_crops.assign(score=fused, alpha=alpha)


def measure_errors(scores):
    eer = evaluate(scores, resamples=300, seed=seed).loc["eer"].round(9)
    brier = ((scores["score"] - dev.labels) ** 2).groupby(dev.labels).mean().mean()
    return {"eer": eer["value"], "low": eer["low"], "high": eer["high"], "brier": brier}


sweeps = {
    part: pd.DataFrame([measure_errors(fuse_scores(alpha, part)) for alpha in alphas], alphas)
    for part in ("quality-rf", "quality-svm")
}
swept_alphas = {part: rows.sort_values(["eer", "brier"]).index[0] for part, rows in sweeps.items()}

# %% [markdown]
# The last line selects the lowest EER, and among equals the lowest Brier score. The
# vertical line below is the paper's 0.75.

# %%
#| label: fig-alpha
#| caption: Development errors against α, with 95% intervals. Rings mark the selected weights.
figure, axes = plt.subplots(1, 2, figsize=(7.5, 3.3))
for (part, sweep), color, line in zip(sweeps.items(), ("C0", "C1"), (".-", "x--"), strict=True):
    axes[0].fill_between(alphas, sweep["low"], sweep["high"], color=color, alpha=0.15, linewidth=0)
    for ax, column in zip(axes, ("eer", "brier"), strict=True):
        ax.plot(sweep[column], line, color=color, markersize=5, label=f"with {part}")
        ax.plot(sweep.loc[[swept_alphas[part]], column], "o", color=color, ms=13, fillstyle="none")
for ax, label in zip(axes, ("EER (%)", "Brier score"), strict=True):
    ax.axvline(PAPER_ALPHA, color="0.2", linestyle="--")
    ax.set(xlabel="α, the weight on ResNet-50", ylabel=label)
figure.legend(*axes[1].get_legend_handles_labels(), loc="outside upper center", ncols=2)
plt.show()

# %% jupyter={"source_hidden": true} tags=["remove-input"]
format_paragraph(
    f"The sweep selects α = {swept_alphas['quality-rf']:.2f} with the forest and",
    f"{swept_alphas['quality-svm']:.2f} with the SVM.",
    f"Subjects in the development split: {dev.files['subject'].nunique()}.",
)

# %% [markdown]
# Move α and the threshold yourself, over the development scores of the fusion with the forest.

# %%
#| label: fig-alpha-slider
#| caption: Development scores of the fusion, and both errors at a threshold.
swept_scores = pd.concat(fuse_scores(alpha, "quality-rf") for alpha in alphas)
plot_interactive_scores(swept_scores, "alpha", initial=PAPER_ALPHA)

# %% [markdown]
# ## On the test split
#
# `Fusion` is [](#eq-fusion) as an estimator. `fass-rf` and `fass-svm` take the paper's α. The
# variants that end in `-sweep` take the α selected above. Every threshold comes from the
# development split.

# %%
#| label: tbl-fusion
#| caption: Test errors of the parts and the fusions, with 95% intervals over subjects.
results = {name: study.test(detector) for name, detector in parts.items()}
estimators = {name: find_method(name).build(study.settings) for name in parts}
for method, part in ("fass-rf", "quality-rf"), ("fass-svm", "quality-svm"):
    for name, alpha in (method, PAPER_ALPHA), (f"{method}-sweep", swept_alphas[part]):
        fusion = Fusion(estimators["resnet50"], estimators[part], alpha)
        results[name] = study.test(study.train(fusion, name=name, crop=network.crop))
        weight = pd.DataFrame({"metric": ["alpha"], "value": [fusion.alpha]})
        study.record_rows(name, weight, {"split": "dev"})
scores = {name: study.get_scores(rows) for name, rows in results.items()}
format_metrics_table(results.values())

# %% [markdown]
# A *DET curve* shows both errors at every threshold, on axes that stretch the small rates. Lower
# and further left is better, and a curve crosses the diagonal at its EER.

# %%
#| label: fig-fusion-det
#| caption: Test errors of the fusion and of its two parts, at every threshold.
plot_det({name: scores[name] for name in ("resnet50", "quality-rf", "fass-rf")})
plt.show()

# %% [markdown]
# An EER pools everyone's scores. Splitting them by subject shows what a high one is made of. If the
# classes overlap within each subject, the classifier has found no cue that carries over to the test
# split. If they separate within subjects at different heights, the person or the camera shifts the
# score, and no single threshold fits.

# %%
#| label: fig-fusion-subjects
#| caption: Test scores by subject. Dashed lines are the thresholds from the development split.
_, axes = plt.subplots(3, 1, figsize=(7.5, 6.5), sharex=True, sharey=True)
for ax, name in zip(axes, ("resnet50", "quality-rf", "fass-rf"), strict=True):
    plot_scores_by_subject(scores[name], scores[name]["threshold"].iloc[0], ax=ax)
    ax.set_title(name)
    ax.label_outer()
plt.show()

# %% jupyter={"source_hidden": true} tags=["remove-input"]
format_paragraph(
    *(format_subject_diagnosis(n, scores[n]) for n in ("resnet50", "quality-rf", "fass-rf"))
)

# %% [markdown]
# The paper claims that fusion beats both of its parts. Each row below tests one comparison by a
# paired bootstrap over test subjects. The verdict is *undecided* unless the whole interval lies on
# one side of zero, and each class has at least six test subjects.

# %%
#| label: tbl-fusion-claims
#| caption: Paired comparisons of the test EER.
claims = [
    (f"fass-{learner}", baseline)
    for learner in ("rf", "svm")
    for baseline in ("resnet50", f"quality-{learner}")
] + [("fass-rf-sweep", "fass-rf"), ("fass-svm-sweep", "fass-svm")]
comparisons = {f"{a} beats {b}": compare_scores(scores[a], scores[b], seed=seed) for a, b in claims}
format_comparisons_table(comparisons)

# %% [markdown]
# Where the paper reports the same method on the same dataset, its figure stands beside ours.

# %%
#| label: tbl-fusion-published
#| caption: Measured and published errors.
compare_with_published(study.results, "fass", 3, 4)

# %% [markdown]
# ## The answer

# %% jupyter={"source_hidden": true} tags=["remove-input"]
verdicts = {claim: format_verdict(result) for claim, result in comparisons.items()}
format_paragraph(
    f"At the paper's α = {PAPER_ALPHA}, fass-rf has a test EER of",
    f"{format_metric(results['fass-rf'])}, against {format_metric(results['resnet50'])} for",
    f"ResNet-50 and {format_metric(results['quality-rf'])} for the features.",
    f"The claim that it beats the network {verdicts['fass-rf beats resnet50']}, and that it beats",
    f"the features {verdicts['fass-rf beats quality-rf']}.",
    f"The swept α = {swept_alphas['quality-rf']:.2f} gives",
    f"{format_metric(results['fass-rf-sweep'])}. The claim that it beats the paper's weight",
    f"{verdicts['fass-rf-sweep beats fass-rf']}.",
    format_unscored(results["fass-rf"]),
)

# %% [markdown]
# **Limits.** The same few development subjects choose the epoch, the calibration, the swept α and
# the threshold. If the test recordings differ from theirs, all four can be wrong together. Outside
# the `paper` preset, the network trains for much less than the paper's hundred epochs.
#
# **Try it.** Select α by the Brier score alone, or run the chapter with `seed = 1` and `seed = 2`.
# Does α move more than the test EER does?
