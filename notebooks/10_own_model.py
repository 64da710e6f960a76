# ---
# jupyter:
#   fasbook:
#     seconds: 90
#   jupytext:
#     formats: ipynb,py:percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Your own model
#
# **How does my own model compare?**
#
# A comparison is fair when only the model differs. So the book asks little of yours: it receives
# face crops, and returns a score that is higher for bona fide faces. The splits, the calibration,
# the threshold and the intervals are the ones that every other method gets. We take one
# scikit-learn pipeline and one torch network through a protocol, a cross-dataset test and the
# attacks. Replace either with yours, and the rest of the page follows.

# %% jupyter={"source_hidden": true} tags=["parameters"]
# Parameters: open this cell to set `data` and `preset`. None takes the preset's value.
data = None  # A dataset's directory or manifest, or a list of them. None is the synthetic sample.
protocol = None  # A benchmark's protocol, such as "1", or "3.2" for a fold.
bona_fide = None  # The label of live faces, where labels such as 0 and 1 are ambiguous.
layout = None  # The meaning of each directory level, where it cannot be inferred.
preset = "quick"  # smoke, quick or paper.
seed = 0  # The seed of every random choice.
out = None  # The directory for results.csv and scores. None writes nothing.
methods = None  # The methods to compare with, such as "deep-forest,fass-rf". None: the preset's.
epochs = None  # The most epochs that a network trains for.
overrides = None  # Other settings by name, such as {"device": "cpu"}.

# %% jupyter={"source_hidden": true}
# Imports, and the study that holds the data and the settings.
import matplotlib.pyplot as plt
import pandas as pd
import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torchvision.transforms.v2 import Normalize

from fasbook import book, experiments
from fasbook.book import Study, format_metric, format_metrics_table, format_paragraph
from fasbook.evaluation import compare_scores
from fasbook.features import quality
from fasbook.models import TorchClassifier

study = Study.open(
    "10_own_model", overrides, data=data, protocol=protocol, bona_fide=bona_fide, layout=layout,
    preset=preset, seed=seed, out=out, methods=methods, epochs=epochs,
)  # fmt: skip
settings = study.settings
study.format_run_summary(all_datasets=True)

# %% [markdown]
# ## A scikit-learn pipeline
#
# An estimator needs `fit`, and `decision_function` or `predict_proba`. Its input is an array of
# `uint8` RGB crops, of shape (n, height, width, 3), so a pipeline's first step turns each crop into
# a row. Ours takes two of the quality features of chapter 2.


# %%
def extract_features(images):
    return quality(images, ["chromatic_moment", "blurriness"]).to_numpy()


pipeline = make_pipeline(
    FunctionTransformer(extract_features),
    StandardScaler(),
    LogisticRegression(class_weight="balanced"),
)

# %% [markdown]
# ## A torch network
#
# `TorchClassifier` trains any module that maps pixels in [0, 1] to one or two logits. Normalization
# belongs inside the module, so that an attack's ε is measured in real pixels. If your network is
# already trained, `epochs=0` evaluates it as it is.

# %%
torch.manual_seed(seed)
backbone = timm.create_model("mobilenetv3_large_100", settings.pretrained, num_classes=1)
backbone.to(memory_format=torch.channels_last)  # faster on a CPU
torch.nn.init.zeros_(backbone.classifier.weight)  # start from a logit of 0
module = torch.nn.Sequential(Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]), backbone)
network = TorchClassifier(
    module, settings.epochs, batch_size=16, max_frames=settings.network_frames, random_state=seed
)

# %% [markdown]
# ## A protocol
#
# Our two models now take the same calls as the papers' methods, which go by name. The test files
# play no part in training or in the threshold.

# %%
#| label: tbl-own-protocol
#| caption: Test errors, with 95% intervals over subjects.
own_models = {"my-pipeline": pipeline, "my-network": network}
models = {name: name for name in settings.method_names} | own_models
detectors = {name: study.train(model, name=name) for name, model in models.items()}
results = {name: study.test(detector) for name, detector in detectors.items()}
format_metrics_table(pd.concat(results.values()).assign(condition=""))

# %% [markdown]
# The DET curves show every threshold at once. A better model lies nearer the lower left corner.

# %%
#| label: fig-own-det
#| caption: The test errors of each model at every threshold.
scores = {name: study.get_scores(rows) for name, rows in results.items()}
book.plot_det(scores)
plt.show()

# %% [markdown]
# Two intervals can overlap although one model is better for nearly every subject. A *paired*
# bootstrap resamples the same subjects for both, and so tests the difference itself.

# %%
#| label: tbl-own-verdicts
#| caption: The claim that each of our models has a lower EER than each baseline.
comparisons = {
    (name, baseline): compare_scores(scores[name], scores[baseline], "eer", seed=seed)
    for name in own_models
    for baseline in settings.method_names
}
book.format_comparisons_table(comparisons).rename_axis(["model", "baseline"])

# %% [markdown]
# Scores by subject show whether a model's errors fall on everyone or on a few people.

# %%
#| label: fig-own-subjects
#| caption: Test scores by subject. The line is the threshold.
_, axes = plt.subplots(len(own_models), figsize=(7.5, 2.4 * len(own_models)), squeeze=False)
for ax, name in zip(axes.flat, own_models, strict=True):
    book.plot_scores_by_subject(scores[name], detectors[name].threshold, ax=ax).set_title(name)
    ax.label_outer()

# %% jupyter={"source_hidden": true} tags=["remove-input"]
format_paragraph(*(book.format_subject_diagnosis(name, scores[name]) for name in own_models))

# %% [markdown]
# ## A cross-dataset test
#
# Now each model trains on one dataset and is tested on another, at the threshold of the first. With
# a single dataset, two of its cameras take their places. `evaluate_cross_dataset` runs every pair,
# as in chapter 7. Here one is enough.

# %%
#| label: tbl-own-cross-dataset
#| caption: Errors on the target, at the source's threshold.
source, *other_domains = experiments.list_domains(study)
if other_domains:
    cross_dataset = experiments.make_cross_dataset([source], other_domains[-1], settings)
    cross_results = experiments.evaluate_protocols(study, models, [cross_dataset])
    output = format_metrics_table(cross_results.assign(condition=""))
else:
    output = format_paragraph("There is no second dataset or camera. Give --data twice.")
output

# %% [markdown]
# ## The attacks
#
# The attacker now edits the crops of attack files, by at most ε gray levels per pixel. Against the
# network, the white-box attack (APGD) follows the module's own gradient. The pipeline has none, so
# there it follows that of a surrogate fitted to the pipeline's scores. Wherever it leaves a file
# rejected, the Square attack tries too, from scores alone.

# %%
#| label: fig-own-attacks
#| caption: Attack files accepted at each model's threshold.
#|   `worst` keeps each file's best attack.
attack_results = pd.concat(
    experiments.attack_suite(study, detectors[name], epsilons=(0, 2, 8)) for name in own_models
)
book.plot_attack_suite(attack_results)
plt.show()

# %% [markdown]
# ## The answer

# %% jupyter={"source_hidden": true} tags=["remove-input"]
sentences = []
for name in own_models:
    sentences.append(f"{name} has an EER of {format_metric(results[name])}.")
    sentences += [
        f"The claim that it beats {method} {book.format_verdict(comparisons[name, method])}."
        for method in settings.method_names
    ]
    if other_domains:
        rate = format_metric(cross_results.query("method == @name"), "hter")
        sentences.append(f"From {source.label} to {other_domains[-1].label} its HTER is {rate}.")
    worst = attack_results.query("method == @name and attack == 'worst'")
    worst = worst[worst["epsilon"] == worst["epsilon"].max()]
    rate = format_metric(worst, "apcer_pooled")
    sentences.append(f"At ε = {worst['epsilon'].max()}, it accepts {rate} of the attacked files.")
format_paragraph(*sentences)

# %% [markdown]
# **Limits.** If you edit a model until this page looks good, the test files have become training
# data. Develop on `study.make_validation_experiment()`, which tests on held-out training subjects,
# and run this page once. The attacks edit the crop directly, which nobody in front of a camera can.
#
# **Try it.** Put a function `build_pipeline` that returns your model in `my_models.py`. Then
# `fasbook run 7 -p methods my_models:build_pipeline,lbp-rf` runs every protocol and every pair of
# datasets. [Your own model](../docs/own-model.md) has the details.
