# ---
# jupyter:
#   fasbook:
#     seconds: 40
#   jupytext:
#     formats: ipynb,py:percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Benchmarks
#
# **How do the results compare with the papers, by protocol and across datasets?**
#
# An error rate means little until we know what was held out of training. A benchmark's *protocol*
# fixes that, so that papers can be compared [@fass2023; @cai2024]. A *cross-dataset* test holds out
# everything at once: the people, the cameras, the rooms and the attacks. We run both kinds on every
# dataset given, and set the results beside the published ones.

# %% jupyter={"source_hidden": true} tags=["parameters"]
# Parameters: open this cell to set `data` and `preset`. None takes the preset's value.
data = None  # A dataset's directory or manifest, or a list of them. None is the synthetic sample.
protocol = None  # One protocol, such as "3", or one fold, such as "3.2". None runs them all.
bona_fide = None  # The label of live faces, where labels such as 0 and 1 are ambiguous.
layout = None  # The meaning of each directory level, where it cannot be inferred.
preset = "quick"  # smoke, quick or paper.
seed = 0  # The seed of every random choice.
out = None  # The directory for results.csv and scores. None writes nothing.
methods = None  # Names or module:name, such as "deep-forest,my_models:build". None: the preset's.
frames = None  # Frames taken from each video.
finder = None  # The face detector: mtcnn, viola-jones, given or frame.
margin = None  # The crop's side, as a multiple of the face box.
trees = None  # Trees in each forest.
epochs = None  # The most epochs that a network trains for.
batch_size = None  # Images in a network's training batch.
network_frames = None  # Crops in a network's epoch; 0 for all.
pretrained = None  # False starts every network from random weights.
layers = None  # The most layers that a cascade may grow.
color = None  # The color space of LBP: rgb, hsv or ycbcr.
overrides = None  # Other settings by name, such as {"device": "cpu"}.

# %% jupyter={"source_hidden": true}
# Imports, and the study that holds the data and the settings.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from IPython.display import display

from fasbook import book, experiments
from fasbook.book import Study, compare_with_published, format_paragraph
from fasbook.data import WarningKind
from fasbook.evaluation import compare_scores, eer, hter
from fasbook.models import eer_threshold

study = Study.open(
    "07_benchmarks", overrides, data=data, protocol=protocol, bona_fide=bona_fide, layout=layout,
    preset=preset, seed=seed, out=out, methods=methods, frames=frames, finder=finder, margin=margin,
    trees=trees, epochs=epochs, batch_size=batch_size, network_frames=network_frames,
    pretrained=pretrained, layers=layers, color=color,
)  # fmt: skip
study.format_run_summary(all_datasets=True)

# %% [markdown]
# ## Why a threshold does not transfer
#
# Take three attacks and three bona fide files that a detector separates perfectly, and put the
# threshold between them. Now suppose that another camera is a little softer. Everything it films
# looks more like a recapture, and every score falls by 0.4.

# %%
#| label: tbl-threshold-shift
#| caption: One threshold on two cameras, in a toy example.
labels = [0, 0, 0, 1, 1, 1]
source_scores = np.array([0.45, 0.5, 0.55, 0.75, 0.8, 0.9])
threshold = eer_threshold(labels, source_scores)
example = {
    camera: [threshold, eer(labels, scores), hter(labels, scores, threshold)]
    for camera, scores in {
        "own camera": source_scores,
        "softer camera": source_scores - 0.4,
    }.items()
}
pd.DataFrame(example, ["threshold", "EER (%)", "HTER (%)"]).T

# %% [markdown]
# The order of the files is unchanged, so the EER is still zero. But the old threshold now rejects
# everybody, and the HTER,
#
# $$
# \text{HTER} = \tfrac{1}{2}\left(\text{APCER}_\text{pooled}(t) + \text{BPCER}(t)\right),
# $$ (eq-hter)
#
# is at chance. The EER moves $t$ to suit the test data, which takes their labels. A deployed
# detector has no such labels. So here $t$ always comes from the data that a method is trained on.
#
# ## Every protocol and fold
#
# A protocol says which files train a method, which set its threshold, and which test it. Some are
# repeated as *folds*: OULU-NPU's protocol 3 leaves out each of six phones in turn, and `3.2` is its
# second fold. Here are ours, as bona fide / attack files. Where there is no development split, the
# threshold comes from held-out training subjects.

# %%
#| label: tbl-folds
#| caption: Bona fide / attack files in each split of each fold.
skipped = []
folds = experiments.list_folds(study, protocol, skipped=skipped)
book.format_fold_counts(folds)

# %% [markdown]
# Each fold gets its own detector and threshold, and only then are the error rates averaged. The
# `paper` preset adds every other method and color space that has a published figure on a dataset.

# %%
method_names = study.settings.method_names
protocol_results = experiments.evaluate_protocols(study, method_names, folds, skipped=skipped)

for dataset in study.datasets if preset == "paper" and methods is None else []:
    dataset_folds = [fold for fold in folds if fold.name == dataset.name]
    for method, changes in book.list_published_methods(dataset.name):
        experiments.evaluate_protocols(study, [method], dataset_folds, skipped=skipped, **changes)

# %% [markdown]
# A protocol with several folds shows the mean ± the standard deviation over them, dividing by
# $n - 1$. A single fold shows its 95% interval over subjects.

# %%
#| label: tbl-protocols
#| caption: Test errors by protocol.
means = experiments.average_folds(study, study.results)
book.format_fold_means(means)

# %% jupyter={"source_hidden": true} tags=["remove-input"]
sentences = book.list_unscored(protocol_results)
if len(sentences) > 6:
    sentences[6:] = ["results.csv has the counts of the other tests."]
format_paragraph(*sentences or ["Every test file has a score."], book.format_skipped(skipped))

# %% [markdown]
# ## Beside the papers
#
# The benchmarks ask for the APCER of the worst attack species, and the ACER that goes with it. FASS
# pools the species, which can only lower both, so its figures stand under the pooled APCER and the
# HTER. The rows without a measurement are methods that the papers quote, or that this run omits.

# %%
#| label: tbl-published-fass
#| caption: Measured errors beside FASS's published ones.
compare_with_published(means, "fass", 2, 3, 4, baselines=True)

# %% [markdown]
# The deep forest paper reports the EER, and on MSU USSA also the HTER.

# %%
#| label: tbl-published-forest
#| caption: Measured errors beside the forest paper's published ones.
compare_with_published(means, "deep-forest", 2, 3, 4, baselines=True)

# %% [markdown]
# ## From a source to a target
#
# Now we train on one *domain*, the source, and test on another, the target. The domains are the
# datasets or, given a single dataset, its cameras: a milder change, but one of the same kind. The
# splits stay as they were, so changing the camera brings no training subject into the test.

# %%
domains = experiments.list_domains(study)
cross_skipped = []
cross_results = experiments.evaluate_cross_dataset(
    study, method_names, domains, skipped=cross_skipped
)
has_cross_results = not cross_results.empty

# %% jupyter={"source_hidden": true} tags=["remove-input"]
sentences = [f"The domains are {book.format_list(domain.label for domain in domains)}."]
if len(domains) == 1:
    cameras = study.dataset.manifest.groupby(study.dataset.manifest["split"] == "test")["camera"]
    is_cross_camera = set(cameras.get_group(True)).isdisjoint(cameras.get_group(False))
    sentences = [
        f"No two cameras of {study.dataset.name} each have both classes in every split, so there "
        "is no second domain, and the cross-dataset figures below are absent.",
        "Its test cameras are all unseen, so its protocol is already a cross-camera test."
        if is_cross_camera
        else "",
        "To add a dataset: fasbook run 7 --data FIRST --data SECOND.",
    ]
format_paragraph(*sentences, book.format_skipped(cross_skipped))

# %% [markdown]
# One detector, with one crop and one threshold, scores every target. If both classes shift the same
# way, only the HTER rises. If they merge, the EER does too.

# %%
#| label: fig-drift
#| caption: One detector's test scores on each target. The dashed line is its threshold.
if has_cross_results:
    method, source = cross_results.loc[0, ["method", "source"]]
    targets = cross_results.query("method == @method and source == @source").groupby(
        "target", sort=False
    )
    size = (7.5, 0.9 + 1.3 * len(targets))
    figure, axes = plt.subplots(len(targets), figsize=size, sharex=True, squeeze=False)
    for ax, (target, rows) in zip(axes.flat, targets, strict=True):
        scores = study.get_scores(rows)
        book.plot_scores(scores["label"], scores["score"], scores["threshold"].max(), ax=ax)
        ax.set_title(f"{method} from {source} to {target}: HTER {book.format_metric(rows, 'hter')}")
        ax.set_ylabel("")
        ax.get_legend().set_visible(ax is axes[0, 0])
    sns.move_legend(axes[0, 0], "upper left", bbox_to_anchor=(1, 1), ncols=1)
    figure.supylabel("Share of the class (%)", fontsize="medium")
    plt.show()

# %% [markdown]
# ## Every pair, and leaving one out
#
# The maps show every method, source and target, and 50% is chance. With three or more domains, the
# last row trains on *all others* together. Where only the left map is dark, a new threshold would
# repair the detector. Where both are, none would.

# %%
#| label: fig-cross-dataset
#| caption: Test errors at the source's threshold (HTER) and at the target's own (EER).
book.plot_cross_dataset(cross_results)
plt.show()

# %% [markdown]
# The intervals show how much to read into one cell.

# %%
#| label: tbl-cross-dataset
#| caption: Cross-dataset errors, with 95% intervals over subjects.
if has_cross_results:
    names = cross_results["source"] + " → " + cross_results["target"]
    display(
        book.format_metrics_table(cross_results.assign(dataset=names, protocol="", condition=""))
    )

# %% [markdown]
# Is a detector better on its own domain than one trained elsewhere? Both score the same test files,
# so a paired bootstrap over subjects can decide that for each pair.

# %%
tests = dict(list(cross_results.query("source_count == 1").groupby(["method", "source", "target"])))
comparisons = [
    compare_scores(study.get_scores(tests[method, target, target]), study.get_scores(rows), "hter")
    for (method, source, target), rows in tests.items()
    if source != target and (method, target, target) in tests
]
verdicts = [comparison.verdict for comparison in comparisons]

# %% [markdown]
# ## The hardest test
#
# Here is the test with the highest EER, subject by subject. The nearer that is to 50%, the more the
# scores follow something other than the class.

# %%
#| label: fig-worst-subjects
#| caption: The scores of the test with the highest EER. The dashed line is the threshold.
all_results = pd.concat([protocol_results, cross_results], ignore_index=True)
worst = all_results.loc[[all_results.query("metric == 'eer'")["value"].idxmax()]]
scores = study.get_scores(worst)
book.plot_scores_by_subject(scores, scores["threshold"].max())
plt.show()

# %% jupyter={"source_hidden": true} tags=["remove-input"]
title = f"{worst['method'].item()} on {worst['dataset'].item().replace('>', ' → ')}"
format_paragraph(book.format_subject_diagnosis(title, scores))

# %% [markdown]
# ## Beside FASS's cross-dataset results
#
# FASS's Table 5 tests from CASIA-FASD to Replay-Attack, and the reverse.

# %%
#| label: tbl-published-cross-dataset
#| caption: Measured and published cross-dataset errors.
compare_with_published(cross_results, "fass", 5, baselines=True)

# %% [markdown]
# ## The answer

# %% jupyter={"source_hidden": true} tags=["remove-input"]
hter_by_method = means.query("metric == 'hter'").groupby("method", sort=False)["value"].mean()
hter_list = book.format_list(f"{value:.1f}% for {name}" for name, value in hter_by_method.items())
sentences = [f"Over the protocols, the mean HTER is {hter_list}."]
keys = ["dataset", "protocol", "method", "condition", "metric"]
matches = means.query("is_complete").merge(book.load_published(), on=keys, suffixes=("", "_paper"))
gaps = (matches := matches.drop_duplicates(keys))["value"] - matches["value_paper"]
sentences.append(
    f"{len(gaps)} rates have a published counterpart, and ours minus the paper's is "
    f"{gaps.median():+.1f} points at the median, with the {preset} preset."
    if len(gaps)
    else "No complete protocol here has a published figure for the same method."
)
warning_kinds = {warning.kind for fold in folds for warning in fold.warnings}
if len(gaps) and WarningKind.UNOFFICIAL_PROTOCOL in warning_kinds:
    sentences.append("Some files or folds are not the official ones, so this settles nothing.")
if comparisons:
    own, other = np.mean([(c.value, c.baseline_value) for c in comparisons], axis=0)
    sentences.append(
        f"A detector trained on the target's own domain has a mean HTER of {own:.1f}%, and one "
        f"trained on another domain {other:.1f}%. The claim that the first is better holds for "
        f"{verdicts.count('holds')} of {len(verdicts)} pairs, fails for {verdicts.count('fails')} "
        f"and is undecided for {verdicts.count('undecided')}."
    )
    if count := sum(not comparison.has_enough_subjects for comparison in comparisons):
        sentences.append(f"In {count} pairs the target has too few subjects for a verdict.")
format_paragraph(*sentences, "" if comparisons else "No cross-dataset test was run.")

# %% [markdown]
# **Limits.** Neither paper says which frames it takes, and some of their figures seem to count
# frames where we count videos. FASS chose its features on Replay-Attack, CASIA-FASD and MSU-MFSD,
# and α on Replay-Attack, so those targets were not wholly unseen. Much published code for
# leave-one-out tests takes the threshold from the target and trains on the sources' test files too:
# do not rank our HTER against its figures. A person who is in two datasets under two names is not
# detected.
#
# **Try it.** Set `methods = "deep-forest,fass-rf"` for the papers' own methods. Does the one with
# the lower error on its own domain also transfer better?
