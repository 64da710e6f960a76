# ---
# jupyter:
#   fasbook:
#     min_training_subjects: 2
#     seconds: 100
#   jupytext:
#     formats: ipynb,py:percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Selecting features
#
# **Which features matter?**
#
# FASS starts from twelve quality features and keeps seven [@fass2023]. It ranks them with mRMR,
# adds them to a classifier one at a time, and stops when the error stops falling. It does this on
# three datasets and keeps the union. We repeat the procedure on every dataset that we were given,
# ask whether its order beats a random one, and test what it selects. The test split plays no part
# until the selection is made.

# %% jupyter={"source_hidden": true} tags=["parameters"]
# Parameters: open this cell to set `data` and `preset`. None takes the preset's value.
data = None  # A dataset's directory or manifest, or a list of them. None is the synthetic sample.
protocol = None  # A benchmark's protocol, such as "1", or "3.2" for a fold.
bona_fide = None  # The label of live faces, where labels such as 0 and 1 are ambiguous.
layout = None  # The meaning of each directory level, where it cannot be inferred.
preset = "quick"  # smoke, quick or paper.
seed = 0  # The seed of every random choice.
out = None  # The directory for results.csv and scores. None writes nothing.
tolerance = 0.5  # Keep the fewest features within this many points of the lowest ACER.
random_orders = None  # Random orders to compare with mRMR's. None is 5, or 10 under paper.
trees = None  # Trees in each forest.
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

from fasbook.book import (
    Study,
    compare_with_published,
    format_comparisons_table,
    format_list,
    format_metric,
    format_metrics_table,
    format_paragraph,
    format_subject_diagnosis,
    get_metric_value,
    plot_pipeline,
    plot_scores_by_subject,
)
from fasbook.evaluation import (
    PAPER_ORDERS,
    compare_scores,
    compute_feature_scores,
    compute_mutual_information,
    compute_pymrmr_order,
    compute_rank_stability,
    discretize,
    select_feature_count,
)
from fasbook.experiments import compute_acer_curve, compute_fold_features
from fasbook.features import ALL_FEATURES, FASS_FEATURES
from fasbook.models import QualityClassifier, SupportVectorMachine

study = Study.open(
    "03_selection", overrides, data=data, protocol=protocol, bona_fide=bona_fide, layout=layout,
    preset=preset, seed=seed, out=out, trees=trees, frames=frames, finder=finder, margin=margin,
)  # fmt: skip
experiments = {dataset.name: study.with_dataset(dataset) for dataset in study.datasets}
study.format_run_summary(all_datasets=True)

# %%
#| label: fig-selection-pipeline
#| caption: FASS's feature selection. The first four steps are repeated on each dataset.
steps = ["Twelve\nfeatures", "mRMR\norder", "SVM on the\nfirst k", "Cut the\nACER curve"]
plot_pipeline([*steps, "Union over\ndatasets"])
plt.show()

# %% [markdown]
# ## Relevant, but not redundant
#
# The two best features are not always the best two: the second may only repeat the first. *Minimum
# redundancy, maximum relevance* (mRMR) asks of each feature both how much it tells and how much of
# that is already known [@peng2005]. Both are measured by mutual information $I$, the bits that one
# variable gives about another. The most relevant feature comes first. With the set $S$ already
# selected, the next feature $f$ is the one with the highest quotient
#
# $$
# \frac{\text{relevance}}{\text{redundancy}} =
# \frac{I(f;\, \text{label})}{\frac{1}{|S|} \sum_{s \in S} I(f;\, s)}.
# $$ (eq-mrmr)
#
# That is the whole algorithm, and it fits in one loop.


# %%
def rank_features(states, labels):
    relevance = states.apply(compute_mutual_information, second=labels)
    shared = states.corr(method=compute_mutual_information)  # I(f; s) for every pair
    order, redundancies = [relevance.idxmax()], [0.0]
    while len(order) < states.shape[1]:
        redundancy = shared[order].mean(axis=1).drop(order)
        quotient = relevance.drop(order) / (redundancy + 0.0001)  # the offset keeps it finite
        order.append(quotient.idxmax())
        redundancies.append(redundancy[order[-1]])
    return pd.DataFrame({"relevance": relevance[order], "redundancy": redundancies})


# %% [markdown]
# We try it where we know the answer. Here `blur` agrees with the label 85% of the time, and
# `blur_again` is almost a copy of it. `glare` agrees only 80% of the time, but makes its own
# mistakes.

# %%
rng = np.random.default_rng(0)
labels = rng.integers(2, size=2000)
blur = labels ^ (rng.random(2000) < 0.15)
blur_again = blur ^ (rng.random(2000) < 0.02)
glare = labels ^ (rng.random(2000) < 0.20)
toy = pd.DataFrame({"blur": blur, "blur_again": blur_again, "glare": glare})
rank_features(toy, labels).round(2)

# %% [markdown]
# `glare` comes second although it is the least relevant, because it tells us something new.
#
# ## Ranking the twelve
#
# mRMR needs one discrete value per feature, but ours have up to 216 numbers each, and the paper
# does not say what it did about that. We reduce each feature to the cross-validated score of a
# linear classifier, and cut that score into five equally frequent states.
#
# The folds separate subjects, and also cameras or recordings where the manifest names them. NIQE
# has a fitted model, so each fold fits its own.

# %%
#| label: tbl-ranking
#| caption: Each feature's relevance, and its redundancy with those ranked before it.
folds, states, rankings = {}, {}, {}
for name, experiment in experiments.items():
    faces, splits, tables = folds[name] = compute_fold_features(experiment, ALL_FEATURES)
    states[name] = discretize(compute_feature_scores(tables, faces.labels, splits), bins=5)
    rankings[name] = rank_features(states[name], faces.labels)
orders = {name: list(ranking.index) for name, ranking in rankings.items()}
pd.concat(rankings, axis=1).round(3)

# %% [markdown]
# The values are in bits, and the rows are in the first dataset's order. As a check on our loop, we
# give the same states to pymrmr, which wraps the code of mRMR's authors.

# %%
checks = {}
for name, order in orders.items():
    expected = compute_pymrmr_order(states[name], folds[name].faces.labels)
    checks[name] = "pymrmr is not installed" if expected is None else expected == order
pd.Series(checks).to_frame("same order as pymrmr")

# %% [markdown]
# The two can differ only where two features tie exactly. Here is our order beside the three that
# the paper publishes.

# %%
#| label: tbl-orders
#| caption: The mRMR order on these data, and the paper's.
published = {f"{name} (published)": paper.order for name, paper in PAPER_ORDERS.items()}
pd.DataFrame(orders | published, pd.RangeIndex(1, 13, name="rank"))

# %% [markdown]
# ## How stable is the order?
#
# A ranking looks exact, but it comes from a few people. We resample the subjects with replacement,
# and rank the features a hundred times. A stable order would be a dark diagonal.

# %%
#| label: fig-stability
#| caption: How often each feature took each rank when the subjects were resampled.
_, axes = plt.subplots(len(orders), figsize=(7.5, 3.2 * len(orders)), squeeze=False)
for ax, (name, order) in zip(axes.flat, orders.items(), strict=True):
    faces = folds[name].faces
    ranks = compute_rank_stability(states[name], faces.labels, faces.subjects, 100, seed)
    counts = pd.crosstab(ranks["feature"], ranks["rank"]).loc[order]
    sns.heatmap(counts, cmap="Blues", vmin=0, vmax=100, cbar_kws={"label": "Resamples"}, ax=ax)
    ax.set(title=name, xlabel="Rank", ylabel="")

# %% [markdown]
# ## How many to keep?
#
# Now we cross-validate a support vector machine (SVM) on the first feature, then on the first two,
# and so on. The paper cuts such curves by eye. Our rule is to keep the fewest features whose ACER
# is within `tolerance` points of the lowest.

# %%
classifier = SupportVectorMachine(C=1.0)
curves, selections = {}, {}
for name, order in orders.items():
    curves[name] = compute_acer_curve(classifier, folds[name], order)
    selections[name] = order[: select_feature_count(curves[name]["value"], tolerance)]
    for count, row in curves[name].assign(metric="held_out_acer").iterrows():
        condition = {"features": count, "last": row["feature"]}
        experiments[name].record_rows("quality-svm", pd.DataFrame([row]), condition)

# %% [markdown]
# A curve can fall whatever the order, so its shape does not show that mRMR chose well. We
# need two controls: the paper's order, and orders drawn at random.

# %%
rng = np.random.default_rng(seed)
order_count = random_orders or {"smoke": 2, "quick": 5, "paper": 10}[preset]
shuffled_orders = [rng.permutation(ALL_FEATURES) for _ in range(order_count)]
controls = {}
for name in orders:
    paper_order = PAPER_ORDERS.get(name, PAPER_ORDERS["replay-attack"]).order
    controls[name] = [
        compute_acer_curve(classifier, folds[name], order, resamples=0)["value"]
        for order in [paper_order, *shuffled_orders]
    ]

# %%
#| label: fig-selection
#| caption: Cross-validated ACER as features are added. The axis names the feature that mRMR adds,
#|   the band is its 95% interval over subjects, and the ring marks the cut. The paper's order is
#|   that for Replay-Attack, unless it has one for the dataset.
_, axes = plt.subplots(len(curves), figsize=(7.5, 3.8 * len(curves)), squeeze=False)
for ax, (name, curve) in zip(axes.flat, curves.items(), strict=True):
    paper_curve, *random_curves = controls[name]
    ax.fill_between(curve.index, curve["low"], curve["high"], alpha=0.15, linewidth=0)
    ax.plot(pd.concat(random_curves, axis=1), color="0.65", linewidth=0.7)[0].set_label("random")
    ax.plot(paper_curve, "s--", color="C1", markersize=4, label="paper's order")
    ax.plot(curve["value"], "o-", color="C0", linewidth=2.2, label="mRMR")
    count = len(selections[name])
    ax.plot(count, curve.at[count, "value"], "ko", markersize=14, fillstyle="none")
    ticks = [f"{index}. {feature}" for index, feature in curve["feature"].items()]
    ax.set_xticks(curve.index, ticks, rotation=35, ha="right", rotation_mode="anchor")
    ax.set(title=name, ylabel="ACER (%)", ylim=(0, None))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))

# %% [markdown]
# All curves end at one point, since they end with the same twelve features. A good order is one
# that gets low early. A curve can also rise: where the folds hold out cameras, each added feature
# is another way to learn the training camera. Mutual information has no sign, so mRMR can even
# rank high a cue that reverses between the folds. The table gives each curve's mean height, and
# what the rule keeps.

# %%
#| label: tbl-selection
#| caption: The mean ACER along each order's curve, and the features that the rule keeps.
selected = [f for f in ALL_FEATURES if any(f in features for features in selections.values())]
summary = {
    name: {
        "mRMR (%)": round(curve["value"].mean(), 1),
        "paper's order (%)": round(controls[name][0].mean(), 1),
        "random orders (%)": round(np.mean(controls[name][1:]), 1),
        "features kept": format_list(selections[name]),
    }
    for name, curve in curves.items()
}
pd.DataFrame(summary).T

# %% [markdown]
# ## On the test split
#
# The selection is made, so we may look at the test data. We compare the union of the features kept
# with FASS's seven (`quality-svm` and `quality-rf`) and with all twelve. We add the three earlier
# feature sets of the paper's Table 2: IDA [@wen2015], Galbally's 25 measures [@galbally2014] and
# Costa-Pazo's 18 [@costapazo2016].

# %%
#| label: tbl-feature-sets
#| caption: Test errors of each feature set, with 95% intervals over subjects.
baselines = ["ida", "galbally", "costa-pazo"]
results = {}
for name, experiment in experiments.items():
    for method in ["quality-rf", "quality-svm", *baselines]:
        results[name, method] = experiment.test(experiment.train(method))
    crop = experiment.get_crop_config("quality-svm")
    for label, features in {"selected": selected, "all": ALL_FEATURES}.items():
        estimator = QualityClassifier(tuple(features), "svm")
        detector = experiment.train(estimator, name="quality-svm", crop=crop)
        results[name, label] = experiment.test(detector, {"features": label})
format_metrics_table(results.values())

# %% [markdown]
# The paper claims that its seven features beat the earlier sets. Two overlapping intervals cannot
# settle that, because both methods were tested on the same people. A *paired* bootstrap can: it
# resamples the subjects, and measures the difference on each resample. The claim holds if the whole
# interval of the difference is below zero, and fails if it is above. With fewer than six test
# subjects in a class the interval is unreliable, and the verdict is always *undecided*.

# %%
#| label: tbl-selection-claims
#| caption: The claim that the SVM on FASS's seven features beats each earlier set.
scores = {key: study.get_scores(rows) for key, rows in results.items()}
comparisons = {
    (name, baseline): compare_scores(scores[name, "quality-svm"], scores[name, baseline], seed=seed)
    for name in experiments
    for baseline in baselines
}
format_comparisons_table(comparisons).rename_axis(["dataset", "baseline"])

# %% [markdown]
# An error rate does not say why a classifier errs. Here are the scores of the feature set with the
# highest EER, subject by subject. If the classes separate within each subject, but at a different
# height for each, the features are measuring the light and the camera as much as the attack. One
# threshold then does badly, and can be near chance.

# %%
#| label: fig-selection-subjects
#| caption: Test scores of the weakest feature set, by subject. The line is the threshold.
eers = pd.Series({key: get_metric_value(rows) for key, rows in results.items()})
titles = {"selected": "the selected features", "all": "all twelve features"}
weakest = {}
_, axes = plt.subplots(len(orders), figsize=(7.5, 2.8 * len(orders)), squeeze=False)
for ax, name in zip(axes.flat, experiments, strict=True):
    key = eers[name].idxmax()
    title, table = f"{titles.get(key, key)} on {name}", scores[name, key]
    plot_scores_by_subject(table, table["threshold"].iloc[0], ax=ax).set_title(title)
    weakest[title] = table

# %% jupyter={"source_hidden": true} tags=["remove-input"]
format_paragraph(*(format_subject_diagnosis(*item) for item in weakest.items()))

# %% [markdown]
# Where the paper reports the same method on the same dataset, its figure stands beside ours.

# %%
#| label: tbl-selection-published
#| caption: Measured and published errors.
compare_with_published(study.results, "fass", 2)

# %% [markdown]
# ## The answer

# %% jupyter={"source_hidden": true} tags=["remove-input"]
verdict_counts = pd.Series([c.verdict for c in comparisons.values()]).value_counts()
tally = [f"“{verdict}” in {count}" for verdict, count in verdict_counts.items()]
ahead = [name for name, row in summary.items() if row["mRMR (%)"] < row["random orders (%)"]]
format_paragraph(
    f"The procedure keeps {len(selected)} of the twelve features: {format_list(selected)}.",
    f"FASS's seven include {len(set(selected) & set(FASS_FEATURES)) or 'none'} of that set.",
    f"The datasets on which mRMR's mean ACER is below the random orders': {format_list(ahead)}.",
    *(
        f"On {name} our set's test EER is {format_metric(results[name, 'selected'])}, against"
        f" {format_metric(results[name, 'quality-svm'])} for the seven."
        for name in experiments
    ),
    f"In {len(comparisons)} comparisons of the seven with the earlier sets, the verdict on the",
    f"paper's claim is {format_list(tally)}.",
)

# %% [markdown]
# **Limits.** mRMR's order was found on the same folds that the curve holds out, and the two
# controls were not, so the figure favors mRMR a little. Where the manifest names no camera or
# recording, held-out subjects share the training light, and a feature that works only in that light
# is still selected. A large gap between the curve and the test error is the sign.
#
# **Try it.** Drop the denominator in `rank_features`, to rank by relevance alone. Does the curve
# fall more slowly? Then change `bins=5` to `bins=3`. How much of the order survives a detail that
# the paper does not mention?
