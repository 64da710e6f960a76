# ---
# jupyter:
#   fasbook:
#     exclusive: true
#     methods:
#     - fast
#     - robust
#     seconds: 25
#   jupytext:
#     formats: ipynb,py:percent
#     notebook_metadata_filter: fasbook
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Speed
#
# **What does it cost, beside the alternatives?**
#
# A detector has to answer while someone waits at a door, and an experiment that takes a day gets
# run once. We time four stages of fasbook beside the library that one would otherwise use, on this
# machine and these data.

# %% jupyter={"source_hidden": true} tags=["parameters"]
# Parameters: open this cell to set `data` and `preset`. None takes the preset's value.
data = None  # A dataset's directory or manifest. None is the synthetic sample.
protocol = None  # A benchmark's protocol, such as "1", or "3.2" for a fold.
bona_fide = None  # The label of live faces, where labels such as 0 and 1 are ambiguous.
layout = None  # The meaning of each directory level, where it cannot be inferred.
preset = "quick"  # smoke, quick or paper.
seed = 0  # The seed of every random choice.
out = None  # The directory for results.csv. None writes nothing.
networks = None  # Networks to time besides resnet18, such as "vgg16,vit-b16".
full_size = False  # True times eight times as many images and trees.
retime = False  # True makes `fasbook run` execute this chapter even if it is up to date.
frames = None  # Frames taken from each video.
finder = None  # The face detector: mtcnn, viola-jones, given or frame.
margin = None  # The crop's side, as a multiple of the face box.
trees = None  # Trees in each forest.
layers = None  # The most layers that a cascade may grow.
examples = None  # Augmented training crops for fast and robust.
pretrained = None  # False starts every network from random weights.
overrides = None  # Other settings by name, such as {"device": "cpu"}.

# %% jupyter={"source_hidden": true}
# Imports, and the study that holds the data and the settings.
import timeit
from functools import partial
from unittest.mock import patch

import facenet_pytorch
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import torchvision
from skimage.feature import local_binary_pattern
from sklearn.ensemble import RandomForestClassifier

from fasbook.book import Study, format_list, format_paragraph, load_published
from fasbook.data import read_frames
from fasbook.experiments import get_hardware_info
from fasbook.features import SCALES, convert_color_space, lbp
from fasbook.models import RandomForest

study = Study.open(
    "09_speed", overrides, data=data, protocol=protocol, bona_fide=bona_fide, layout=layout,
    preset=preset, seed=seed, out=out, networks=networks, frames=frames, finder=finder,
    margin=margin, trees=trees, layers=layers, examples=examples, pretrained=pretrained,
)  # fmt: skip
hardware = get_hardware_info()
format_paragraph(
    study.format_run_summary().text,
    f"The machine has {hardware['cores']} cores ({hardware['processor']}).",
)

# %% [markdown]
# ## How we time
#
# A function's first call is *cold*: it loads compiled code, or compiles it. Later calls are *warm*.
# A script that scores one image pays the cold time, and an experiment the warm one, so we keep
# both. The *speedup* is the baseline's warm time divided by ours.

# %%
size = 1 if preset == "smoke" else 32 if full_size else 4
timings = {}


def measure(function, item_count=1):
    """Return the cold and the warm time in milliseconds per item."""
    cold, *warm = timeit.repeat(function, number=1, repeat=2 if preset == "smoke" else 3)
    return 1000 * cold / item_count, 1000 * min(warm) / item_count


def record(name, times, baseline_times):
    metrics = ["first_milliseconds", "milliseconds", "peer_first_milliseconds", "peer_milliseconds"]
    row = pd.Series([*times, *baseline_times, baseline_times[1] / times[1]], [*metrics, "speedup"])
    study.record_rows(name, pd.DataFrame({"metric": row.index, "value": row}))
    headings = ["Cold (ms)", "Warm (ms)", "Baseline, cold (ms)", "Baseline, warm (ms)", "Speedup"]
    timings[name] = row.set_axis(headings)
    return timings[name].to_frame(name).T.round(1)


# %% [markdown]
# ## Local binary patterns
#
# A ratio means something only if both sides compute the same thing. Here is the forest paper's
# feature table written with scikit-image: the codes of each channel, counted in overlapping
# windows. We check that it equals ours, then time three scales per crop on one thread.

# %%
faces = study.faces("train+dev", study.get_crop_config("deep-forest"), 50 * size)
crops = faces.images[:size]


def compute_skimage_lbp(images, points, radius):
    histograms, bin_count = [], points * (points - 1) + 3
    for channel in np.concatenate(convert_color_space(images, "ycbcr").transpose(0, 3, 1, 2)):
        codes = local_binary_pattern(channel, points, radius, "nri_uniform").astype(int)
        windows = np.lib.stride_tricks.sliding_window_view(codes, (32, 32))[::16, ::16]
        histograms += [np.bincount(w, minlength=bin_count) for w in windows.reshape(-1, 32 * 32)]
    return np.reshape(histograms, (len(images), -1))


# %%
#| label: tbl-lbp-time
#| caption: Time per crop for three scales of LBP, against scikit-image.
times = measure(lambda: [lbp(crops, *scale, "ycbcr", n_jobs=1) for scale in SCALES], len(crops))
baseline = measure(lambda: [compute_skimage_lbp(crops, *scale) for scale in SCALES], len(crops))
assert np.array_equal(lbp(crops, 8, 1, "ycbcr"), compute_skimage_lbp(crops, 8, 1))
record("lbp", times, baseline)

# %% [markdown]
# ## Fitting a forest
#
# scikit-learn sorts a feature's values at every node that tries it. fasbook first puts each column
# into at most 256 bins, and reads the best split from a histogram. Both get every core, the same
# number of trees and the same table, LBP(8,1) of the training crops.

# %%
#| label: tbl-forest-time
#| caption: Time to fit a forest, against scikit-learn.
table = lbp(faces.images, 8, 1, "ycbcr")
options = {"n_estimators": 16 * size, "random_state": seed, "n_jobs": -1}
times = measure(lambda: RandomForest(**options).fit(table, faces.labels))
baseline = measure(lambda: RandomForestClassifier(**options).fit(table, faces.labels))
record("forest-fit", times, baseline)

# %% [markdown]
# ## A deep forest against a network
#
# The forest paper's Table 5 gives the time to score 16 images, and finds only its smallest forest
# faster than ResNet-18 on a CPU [@cai2024]. We time the trained deep forest, LBP included, against
# torchvision's networks in float32 at 224 px.

# %%
#| label: tbl-batch-time
#| caption: Time to score a batch with the deep forest, against a network.
batch = faces.images[np.arange(2 if preset == "smoke" else 16) % len(faces.images)]
times = measure(partial(study.train("deep-forest").score_crops, batch))
pixels, tables = torch.rand(len(batch), 3, 224, 224), []
for name, architecture in {"resnet18": "resnet18", "vgg16": "vgg16", "vit-b16": "vit_b_16"}.items():
    if name == "resnet18" or name in study.settings.network_names:
        network = torch.inference_mode()(torchvision.models.get_model(architecture).eval().forward)
        tables.append(record(f"deep-forest-vs-{name}", times, measure(partial(network, pixels))))
pd.concat(tables)

# %% [markdown]
# These are the paper's own times, from a Xeon E5-2650 v2 server and an RTX A5000. Compare their
# order with ours, and not their values: the order depends on the implementation as well as on the
# method.

# %%
#| label: tbl-published-time
#| caption: The forest paper's published times for 16 images.
published = load_published("deep-forest", 5).set_index(["method", "condition"])
published[["value"]].rename(columns={"value": "Published (ms)"})

# %% [markdown]
# ## From a frame to a decision
#
# A deployed detector must also find the face. Many systems begin with facenet-pytorch's MTCNN, so
# our baseline is that first step alone, at its default settings. On our side is all of
# `analyze_frame`: detection, cropping and scoring, one call for each frame.

# %%
#| label: tbl-frame-time
#| caption: Time per frame for a whole detector, against face detection alone.
paths = faces.files.query("status == 'ok'")["path"]
paths = paths.sample(min(4 * size, len(paths)), random_state=seed)
frames = [next(read_frames(path, 1))[1] for path in paths]
with patch("torch.load", partial(torch.load, weights_only=False)):  # its weights are a full pickle
    mtcnn = facenet_pytorch.MTCNN()


def measure_frames(function):
    return measure(lambda: [function(frame) for frame in frames], len(frames))


baseline = measure_frames(mtcnn.detect)
detectors = {name: study.train(name) for name in ("fast", "robust")}
pd.concat(record(n, measure_frames(d.analyze_frame), baseline) for n, d in detectors.items())

# %% [markdown]
# ## The answer

# %%
#| label: fig-speedups
#| caption: The speedup over each baseline. To the right of the line, fasbook is faster.
summary = pd.DataFrame(timings).T
names = {"lbp": "LBP vs scikit-image", "forest-fit": "forest fit vs scikit-learn"}
names |= {name: f"{name} vs MTCNN alone" for name in detectors}
labels = [names.get(name, name.replace("-vs-", " vs ")) for name in summary.index]
_, ax = plt.subplots(figsize=(7.5, 1 + 0.35 * len(summary)))
ax.hlines(labels, 1, summary["Speedup"], color="0.7")
ax.plot(summary["Speedup"], labels, "o")
ax.axvline(1, color="0.2")
ax.set(xscale="log", xlabel="Baseline time / fasbook time", ylim=(len(summary) - 0.5, -0.5))
ticks = [tick for tick in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100) if tick >= ax.get_xlim()[0]]
ax.set_xticks([tick for tick in ticks if tick <= ax.get_xlim()[1]], minor=False)
ax.xaxis.set(major_formatter=plt.FormatStrFormatter("%g×"), minor_formatter=plt.NullFormatter())
plt.show()

# %% jupyter={"source_hidden": true} tags=["remove-input"]
speedup, warm = summary["Speedup"], summary["Warm (ms)"]
format_paragraph(
    f"A {frames[0].shape[1]} × {frames[0].shape[0]} frame takes",
    f"{format_list(f'{warm[name]:.0f} ms with {name}' for name in detectors)}, against",
    f"{baseline[1]:.0f} ms for MTCNN alone. LBP runs at {speedup['lbp']:.1f} times the speed of",
    f"scikit-image, and forest fitting at {speedup['forest-fit']:.1f} times that of scikit-learn.",
)

# %% [markdown]
# **Limits.** These are wall-clock times of small workloads on one machine, and they include
# whatever else it was doing. Small workloads weigh fixed overheads heavily, on either side. The
# baselines are general tools, and fasbook's kernels do one job.
# [The manual](../docs/performance.md) has full-size figures, from the repository's `benchmarks/`.
#
# **Try it.** Run the chapter with `full_size = True`. Which speedups grow with the workload, and
# which were overhead?
