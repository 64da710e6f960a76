# ---
# jupyter:
#   fasbook:
#     min_training_subjects: 2
#     seconds: 130
#   jupytext:
#     formats: ipynb,py:percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The deep forest
#
# **What does each layer add?**
#
# A deep network refines its view of the input layer by layer. A *deep forest* does the same with
# layers of decision trees, and needs no gradients [@zhou2017]. The second paper feeds one with
# color LBP, a new scale to each layer, and reports that accuracy climbs with depth [@cai2024]. We
# build two layers by hand, fit the whole cascade, and look for that climb.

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
layers = None  # The most layers that a cascade may grow.
scan_windows = None  # Training windows of each size for multi-grained scanning.
color = None  # The color space of LBP where only one is used: rgb, hsv or ycbcr.
tree_counts = None  # Forest sizes to compare, such as "64,128,256,500".
frames = None  # Frames taken from each video.
finder = None  # The face detector: mtcnn, viola-jones, given or frame.
margin = None  # The crop's side, as a multiple of the face box.
overrides = None  # Other settings by name, such as {"device": "cpu"}.

# %% jupyter={"source_hidden": true}
# Imports, and the study that holds the data and the settings.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.base import BaseEstimator
from sklearn.datasets import make_moons
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from fasbook.book import (
    CLASS_COLORS,
    Study,
    compare_with_published,
    format_comparisons_table,
    format_metric,
    format_metrics_table,
    format_paragraph,
    format_subject_diagnosis,
    format_verdict,
    get_class_names,
    get_metric_value,
    plot_pipeline,
    plot_scores_by_subject,
)
from fasbook.data import make_subject_splits
from fasbook.evaluation import compare_scores
from fasbook.experiments import (
    average_folds,
    compute_layer_curve,
    compute_lbp_tables,
    list_folds,
    record_layer_curve,
)
from fasbook.models import DeepForest, RandomForest, fit_estimator

study = Study.open(
    "05_deep_forest", overrides, data=data, protocol=protocol, bona_fide=bona_fide, layout=layout,
    preset=preset, seed=seed, out=out, trees=trees, layers=layers, scan_windows=scan_windows,
    color=color, frames=frames, finder=finder, margin=margin,
)  # fmt: skip
trees, layers, color = study.settings.trees, study.settings.layers, study.settings.color
study.format_run_summary()

# %%
#| label: fig-cascade-pipeline
#| caption: The paper's cascade. Each layer reads the previous layer's class vectors and one scale
#|   of LBP. The fourth layer starts again with scale 1.
stages = [f"Layer {n}\nLBP scale {(n - 1) % 3 + 1}\n+ class vectors" for n in (2, 3, 4)]
plot_pipeline(["Layer 1\nLBP scale 1", *stages, "…", "Mean of the\nlast layer"])
plt.show()

# %% [markdown]
# ## Two kinds of forest
#
# A decision tree is a sequence of *splits*, each of the form "is this column below that value?". A
# *random forest* averages many trees, and each split is the best of a few candidate columns drawn
# at random [@breiman2001]. In a *completely-random forest*, column and value are both drawn at
# random. Here are one tree and both forests on a toy problem with two columns.

# %%
#| label: fig-forests
#| caption: The predicted probability of each class, from orange to blue.
points, classes = make_moons(150, noise=0.25, random_state=0)
models = {
    "One tree": RandomForest(1, random_state=0),
    "Random forest": RandomForest(200, random_state=0),
    "Completely-random forest": RandomForest(200, splitter="random", random_state=0),
}
_, axes = plt.subplots(1, 3, figsize=(7.5, 2.5))
for ax, (name, model) in zip(axes, models.items(), strict=True):
    style = {"cmap": sns.diverging_palette(25, 245, l=70, as_cmap=True), "eps": 0.3, "ax": ax}
    DecisionBoundaryDisplay.from_estimator(model.fit(points, classes), points, **style)
    ax.scatter(*points.T, c=[CLASS_COLORS[c] for c in get_class_names(classes)], s=9)
    ax.set(title=name, xticks=[], yticks=[])

# %% [markdown]
# One tree is jagged and always certain. Both forests are smoother and show where they are unsure,
# and they draw the boundary differently. A layer uses both kinds, for the sake of that variety.
#
# ## Two layers by hand
#
# Each forest passes its class probabilities, or *class vector*, to the next layer. There is a trap
# here: a forest is nearly always right about the rows that it was trained on, and the next layer
# would learn to trust it completely. So each row gets its vector *out of fold*, from a forest that
# saw neither its subject nor, where the dataset allows, its camera or recording.

# %%
crop = study.get_crop_config("deep-forest")
faces = study.faces("train+dev", crop)
scales, y = compute_lbp_tables(faces.images, color), faces.labels
splits = make_subject_splits(y, faces.groups, seed)


def predict_layer(X):
    """Return the out-of-fold class vectors of one forest of each kind, side by side."""
    forests = [RandomForest(trees, splitter=s, random_state=seed) for s in ("best", "random")]
    return np.hstack(
        [cross_val_predict(f, X, y, cv=splits, method="predict_proba") for f in forests]
    )


# %% [markdown]
# The first layer reads the first scale of LBP. The second reads the first layer's class vectors
# together with the second scale, as one wide table. As a control, we also run the second layer
# without the class vectors.

# %%
#| label: tbl-two-layers
#| caption: Out-of-fold results of the layers built by hand.
first = predict_layer(scales[0])
second = predict_layer(np.hstack([first, scales[1]], dtype=np.float32))
control = predict_layer(scales[1])

outputs = {"layer 1": first, "layer 2": second, "layer 2 without layer 1": control}
bona_fide_probability = pd.DataFrame({k: v[:, 1::2].mean(axis=1) for k, v in outputs.items()})
hand_built = 100 * bona_fide_probability.apply(
    lambda p: pd.Series({"accuracy (%)": np.mean((p > 0.5) == y), "AUC (%)": roc_auc_score(y, p)})
)
hand_built.T.round(1)

# %% [markdown]
# Compare the last two rows: apart from chance, their difference is all that layer 1 contributed,
# and we will return to it. A third layer would read the third scale, and a fourth the first again.
# With $v_l$ the class vectors of layer $l$ and $S_1, S_2, S_3$ the scales,
#
# $$
# v_l = \text{forests}_l\left(v_{l-1},\; S_{1 + (l-1) \bmod 3}\right).
# $$ (eq-cascade)
#
# ## The whole cascade
#
# `DeepForest` is this loop, with four forests of each kind in a layer. It selects its own depth: it
# stops when four layers in a row fail to beat the best out-of-fold accuracy, and drops those four.
# If it reaches the limit of `layers` first, it keeps them all.
#
# We wrap it in a classifier of face crops. Every recorded LBP cascade is an instance of this
# class, so an edit here changes the recorded results.


# %%
class LbpDeepForest(BaseEstimator):
    cross_validates = True  # so its threshold can be set on out-of-fold scores

    def __init__(self, color, options):
        self.color, self.options = color, options

    def extract_representations(self, images):
        return compute_lbp_tables(images, self.color)

    def fit(self, images, y, groups):
        cascade = DeepForest(n_forests=4, patience=4, keep_dropped=True, **self.options)
        self.cascade_ = fit_estimator(cascade, self.extract_representations(images), y, groups)
        self.oof_decision_values_ = self.cascade_.oof_proba_[:, 1] - 0.5
        return self

    def decision_function(self, images):
        return self.cascade_.predict_proba(self.extract_representations(images))[:, 1] - 0.5


def train_cascade(experiment, color, **changes):
    options = {"n_estimators": trees, "max_layers": layers, "random_state": seed} | changes
    return experiment.train(LbpDeepForest(color, options), name="deep-forest", crop=crop)


# %% [markdown]
# `staged_predict_proba` gives the prediction after each layer, the dropped ones included. We look
# at it on the test crops. Nothing on this page is selected by what we see there.

# %%
#| label: fig-stages
#| caption: The test crops' probability of bona fide after each layer. Boxes span the quartiles and
#|   whiskers 5% to 95%. A crop above the dashed line counts as bona fide.
cascade = train_cascade(study, color).classifier.cascade_
test = study.faces("test", crop)
test_scales = compute_lbp_tables(test.images, color)
staged = {n: p[:, 1] for n, p in enumerate(cascade.staged_predict_proba(test_scales), start=1)}

points = pd.DataFrame(staged).assign(label=get_class_names(test.labels)).melt("label")
style = {"palette": CLASS_COLORS, "hue_order": CLASS_COLORS, "whis": (5, 95), "showfliers": False}
ax = sns.boxplot(points, x="variable", y="value", hue="label", fill=False, gap=0.2, **style)
ax.axhline(0.5, color="0.2", linestyle="--")
ax.set(xlabel="Layer", ylabel="Probability of bona fide", ylim=(0, 1))
sns.move_legend(ax, "lower center", bbox_to_anchor=(0.5, 1), ncols=2, title=None)
plt.show()

# %% [markdown]
# If each layer built on the last, the two classes would move apart from left to right. A pattern
# that repeats every three layers means something else: that a layer's output depends on its scale,
# and not on its depth. In a plot of accuracy, that is a sawtooth.
#
# ## Does a layer use the one before?
#
# Count the columns. A layer's input has 16 columns of class vectors, beside 8,673 to 81,585 of LBP.
# A random forest draws $\sqrt{d}$ of its $d$ columns as the candidates for a split, and a
# completely-random forest draws one. How often is a class vector even among them?

# %%
#| label: tbl-candidates
#| caption: The chance that a split has a class vector among its candidates.
widths = pd.Series([16 + table.shape[1] for table in scales], pd.Index([1, 2, 3], name="scale"))
chances = {
    "random forest (%)": 1 - (1 - 16 / widths) ** np.sqrt(widths),
    "completely-random forest (%)": 16 / widths,
}
pd.DataFrame(chances).mul(100).round(2).assign(columns=widths)

# %% [markdown]
# Rarely. That suggests a hypothesis, that each layer starts nearly afresh, and two experiments.
#
# 1. **Remove the class vectors.** If a layer ignores them, a single layer fitted to its scale alone
#    should be just as accurate.
# 2. **Draw them more often.** With `class_vector_fraction=0.1`, one candidate in ten is a class
#    vector. If their rarity causes the sawtooth, it should disappear. This is our variant, and is
#    in neither paper.

# %%
has_dev = (study.dataset.manifest["split"] == "dev").any()
training = study.faces("train", crop) if has_dev else faces  # the crops that the cascade saw
training_scales = compute_lbp_tables(training.images, color) if has_dev else scales
alone = []
for table, test_table in zip(training_scales, test_scales, strict=True):
    layer = DeepForest(trees, max_layers=1, random_state=seed)
    layer.fit(table, training.labels, training.groups)
    alone.append(compute_layer_curve(layer, [test_table], test.labels))

variant_options = {"class_vector_fraction": 0.1}
variant = train_cascade(study, color, **variant_options).classifier.cascade_
curves = {
    "paper's cascade": compute_layer_curve(cascade, test_scales, test.labels),
    "variant": compute_layer_curve(variant, test_scales, test.labels),
}
depths = curves["paper's cascade"].index
curves["that layer's scale alone"] = pd.concat(alone).iloc[(depths - 1) % 3].set_axis(depths)

# %%
#| label: fig-sawtooth
#| caption: Each layer of the paper's cascade, beside a single layer on the same scale, and beside
#|   our variant. Accuracy counts crops, at a probability of one half.
titles = {
    "oof_accuracy": "Out-of-fold accuracy",
    "test_accuracy": "Test accuracy",
    "test_auc": "Test AUC",
    "class_vector_splits": "Splits on a class vector",
}
figure, axes = plt.subplots(2, 2, figsize=(7.5, 5), sharex=True)
for ax, (column, title) in zip(axes.flat, titles.items(), strict=True):
    for (name, curve), line_style in zip(curves.items(), ["o-", "s-", "kx:"], strict=True):
        ax.plot(curve[column], line_style, markersize=5, label=name)
    ax.set(title=f"{title} (%)")
    ax.locator_params(axis="x", integer=True)
figure.supxlabel("Layer", fontsize="medium")
figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
plt.show()

# %% jupyter={"source_hidden": true} tags=["remove-input"]
means = pd.concat(curves).query("layer > 1").groupby(level=0).mean().reindex(list(curves))
paper, remedy, single = (row for _, row in means.iterrows())
format_paragraph(
    f"After the first layer, {paper['class_vector_splits']:.1f}% of the splits in the paper's",
    f"cascade use a class vector. Those layers average {paper['test_accuracy']:.1f}% on the test",
    f"crops, and the same scales alone {single['test_accuracy']:.1f}%. In the variant",
    f"{remedy['class_vector_splits']:.0f}% of the splits use one, and the layers average",
    f"{remedy['test_accuracy']:.1f}%. The stopping rule keeps {variant.n_layers_} of the variant's",
    f"{len(curves['variant'])} layers.",
)

# %% [markdown]
# Where the crosses lie on the blue line, the cascade's depth adds nothing: each layer is as good as
# its scale. The variant does pass its output on, errors included. So where the folds hold out
# cameras, its out-of-fold accuracy can fall again with depth, and the stopping rule drops those
# layers.
#
# Why should the scales differ? A wider ring sees coarser texture, which can help or harm. Its
# columns also mostly count rare patterns, so a random split on them tells little, and the
# probabilities shrink towards the share of bona fide crops in the training set. If that share is
# far from one half, a whole class slides across the dashed line of [](#fig-stages). The crops can
# still be in the right *order*, which is all that the AUC measures. Compare the vertical scales of
# the accuracy and AUC panels: a smooth accuracy curve need not mean a better detector. For that we
# need the EER.
#
# ## Color spaces, scanning and a single forest
#
# The paper compares three color spaces, and two baselines. One is a single random forest on all
# three scales at once, `lbp-rf`. The other is the original deep forest, which has no LBP: it slides
# windows of 16, 32 and 64 pixels over the image and lets forests describe the raw pixels. This is
# *multi-grained scanning*, which the paper shortens to GSM, hence `gsm-forest`.
#
# Where a protocol has folds, as MSU USSA's has five, we run each of them and average.

# %%
base_protocol = study.dataset.protocol.partition(".")[0]
folds = list_folds(study, protocol or base_protocol, datasets=[study.dataset])
experiments = [study.with_dataset(fold) for fold in folds]
detectors = {
    **{f"LBP, {c}": [train_cascade(e, c) for e in experiments] for c in ("rgb", "hsv", "ycbcr")},
    "variant": [train_cascade(e, color, **variant_options) for e in experiments],
    "scanning": [e.train("gsm-forest") for e in experiments],
    **{f"single, {c}": [e.train("lbp-rf", color=c) for e in experiments] for c in ("hsv", "ycbcr")},
}

# %%
#| label: tbl-representations
#| caption: Test errors, with 95% intervals over subjects.
results, layer_curves = {}, {}
for name, fold_detectors in detectors.items():
    for experiment, detector in zip(experiments, fold_detectors, strict=True):
        key, classifier = (name, experiment.dataset.protocol), detector.classifier
        results[key] = experiment.test(detector, variant_options if name == "variant" else {})
        if detector.method != "lbp-rf":
            test = experiment.faces("test", detector.crop)
            tables = classifier.extract_representations(test.images)
            layer_curves[key] = compute_layer_curve(classifier.cascade_, tables, test.labels)
            record_layer_curve(experiment, results[key], layer_curves[key])
format_metrics_table(results.values())

# %% [markdown]
# This is the paper's Figure 6 for these data. In the paper the LBP curves rise with depth, and end
# above that of scanning.

# %%
#| label: fig-layers
#| caption: Accuracy after each layer, the dropped ones included. With several folds, a point is the
#|   mean of those that grew that layer.
points = pd.concat(layer_curves, names=["cascade", "fold"]).reset_index()
points = points[points["cascade"] != "variant"]
figure, axes = plt.subplots(1, 2, sharex=True, sharey=True)
for ax, column in zip(axes, ("oof_accuracy", "test_accuracy"), strict=True):
    style = {"hue": "cascade", "style": "cascade", "markers": True, "dashes": False}
    sns.lineplot(points, x="layer", y=column, errorbar=None, legend=ax is axes[1], ax=ax, **style)
    ax.set(title=titles[column], xlabel="Layer", ylabel="Crops classified correctly (%)")
    ax.locator_params(axis="x", integer=True)
sns.move_legend(axes[1], "upper left", bbox_to_anchor=(1, 1), title=None)
plt.show()

# %% [markdown]
# Each claim below says that one method has a lower EER than another. We judge it by a paired
# bootstrap over the test subjects: it holds if the whole 95% interval of the difference is below
# zero, fails if it is above, and is otherwise undecided, as it is with fewer than six subjects.

# %%
#| label: tbl-cascade-claims
#| caption: Paired comparisons of the test EER.
scores = {
    name: pd.concat(study.get_scores(results[name, fold.protocol]) for fold in folds)
    for name in detectors
}
claims = {
    "The cascade beats a single forest, in HSV": ("LBP, hsv", "single, hsv"),
    "The cascade beats a single forest, in YCbCr": ("LBP, ycbcr", "single, ycbcr"),
    "LBP beats scanning, in RGB": ("LBP, rgb", "scanning"),
    "HSV beats RGB": ("LBP, hsv", "LBP, rgb"),
    "YCbCr beats RGB": ("LBP, ycbcr", "LBP, rgb"),
    "Ours: the variant beats the paper's cascade": ("variant", f"LBP, {color}"),
}
comparisons = {c: compare_scores(scores[a], scores[b], seed=seed) for c, (a, b) in claims.items()}
format_comparisons_table(comparisons)

# %% [markdown]
# If a cascade is near chance, its scores by subject usually show why. LBP also records the noise
# and compression of the camera. When the classes separate within a subject, but at a different
# height for each, no single threshold serves them all. Here is the cascade that the chapter has
# followed, above the one with the highest EER of the others.

# %%
#| label: fig-cascade-subjects
#| caption: Two cascades' test scores by subject, in the first fold. The line is the threshold.
first_results = {name: results[name, folds[0].protocol] for name in detectors}
main = f"LBP, {color}"
others = [name for name in detectors if name != main and not name.startswith("single")]
weakest = max(others, key=lambda name: get_metric_value(first_results[name]))
shown = {name: study.get_scores(first_results[name]) for name in (main, weakest)}
_, axes = plt.subplots(2, figsize=(7.5, 4.8), sharex=True)
for ax, (name, table) in zip(axes, shown.items(), strict=True):
    plot_scores_by_subject(table, table["threshold"].iloc[0], ax=ax).set_title(name)
    ax.label_outer()

# %% jupyter={"source_hidden": true} tags=["remove-input"]
format_paragraph(*(format_subject_diagnosis(f"“{name}”", table) for name, table in shown.items()))

# %% [markdown]
# ## How many trees?
#
# The paper uses 500 trees per forest, but finds that 64 do as well. Time and memory grow with the
# number, so it is worth checking.

# %%
#| label: tbl-tree-counts
#| caption: Test errors by the number of trees in each forest.
default_counts = {"smoke": "4,8", "quick": "16,64,128", "paper": "64,128,256,500"}[preset]
size_results = [
    experiment.test(train_cascade(experiment, space, n_estimators=count), {"trees": count})
    for experiment in experiments
    for space in (("hsv", "ycbcr") if preset == "paper" else (color,))
    for count in map(int, str(tree_counts or default_counts).split(","))
]
format_metrics_table(size_results, ["eer", "hter"])

# %% [markdown]
# Where the paper reports the same method on the same dataset, its figure stands beside our mean
# over the folds.

# %%
#| label: tbl-cascade-published
#| caption: Measured and published errors.
fold_means = average_folds(study, pd.concat([*results.values(), *size_results]))
compare_with_published(fold_means, "deep-forest", 2, 3, 4, 6)

# %% [markdown]
# ## The answer

# %% jupyter={"source_hidden": true} tags=["remove-input"]
_, over_single, over_scanning, *_, over_paper = comparisons.values()
accuracy = curves["paper's cascade"]["test_accuracy"]
format_paragraph(
    f"The cascade keeps {cascade.n_layers_} of {len(accuracy)} layers. Its test accuracy is",
    f"{accuracy[1]:.1f}% after the first",
    f"and {accuracy[cascade.n_layers_]:.1f}% after the last one kept," * (cascade.n_layers_ > 1),
    f"and its EER is {format_metric(first_results[main])}. After the first layer,",
    f"{paper['class_vector_splits']:.1f}% of the splits use the previous layer's output.",
    f"The claim that it beats a single forest in YCbCr {format_verdict(over_single)}, that LBP",
    f"beats scanning {format_verdict(over_scanning)}, and that our variant beats the paper's",
    f"cascade {format_verdict(over_paper)}.",
)

# %% [markdown]
# **Limits.** Deeper layers learn about held-out rows through the class vectors of other folds, so
# out-of-fold accuracy can climb while nothing real improves, and the variant more so. If the first
# layer is already perfect out of fold, the stopping rule has nothing to work with. Except under the
# `paper` preset, the crop here is wider than the paper's, which lets the forest see the edge of a
# print.
#
# **Try it.** Change `class_vector_fraction` to 0.01, and then to 0.9. How little is enough to
# flatten the curve, and what is left of the LBP columns at the other extreme?
