# ---
# jupyter:
#   fasbook:
#     min_training_subjects: 2
#     seconds: 110
#   jupytext:
#     formats: ipynb,py:percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Features
#
# **What do the quality features and LBP see in a recaptured face?**
#
# An attack is a picture of a picture. On the way it passes through a printer or a screen and then a
# second lens, and each leaves marks. Both papers measure those marks with hand-crafted *features*:
# FASS with twelve measures of image quality [@fass2023], and the deep forest with counts of tiny
# texture patterns [@cai2024]. We look at each on a single face, then ask whether it separates the
# classes in the dataset.

# %% jupyter={"source_hidden": true} tags=["parameters"]
# Parameters: open this cell to set `data` and `preset`. None takes the preset's value.
data = None  # A dataset's directory or manifest. None is the synthetic sample.
protocol = None  # A benchmark's protocol, such as "1", or "3.2" for a fold.
bona_fide = None  # The label of live faces, where labels such as 0 and 1 are ambiguous.
layout = None  # The meaning of each directory level, where it cannot be inferred.
preset = "quick"  # smoke, quick or paper.
seed = 0  # The seed of every random choice.
out = None  # The directory for results.csv and scores. None writes nothing.
frames = None  # Frames taken from each video.
finder = None  # The face detector: mtcnn, viola-jones, given or frame.
margin = None  # The crop's side, as a multiple of the face box.
overrides = None  # Other settings by name, such as {"device": "cpu"}.

# %% jupyter={"source_hidden": true}
# Imports, and the study that holds the data and the settings.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pywt
import seaborn as sns
from scipy import ndimage
from skimage.color import rgb2hsv, rgb2lab
from skimage.data import astronaut
from sklearn.metrics import roc_auc_score

from fasbook import features
from fasbook.book import (
    CLASS_COLORS,
    Study,
    format_list,
    format_paragraph,
    get_class_names,
    show_images,
)
from fasbook.data import CAMERAS, make_subject_splits, recapture
from fasbook.evaluation import compute_feature_scores
from fasbook.experiments import compute_fold_features
from fasbook.features import ALL_FEATURES, SCALES, QualityFeatures, lbp, mscn, to_grey

study = Study.open(
    "02_features", overrides, data=data, protocol=protocol, bona_fide=bona_fide, layout=layout,
    preset=preset, seed=seed, out=out, frames=frames, finder=finder, margin=margin,
)  # fmt: skip
study.format_run_summary()

# %% [markdown]
# ## What recapture does
#
# Our face is NASA's public-domain portrait of Eileen Collins. We simulate printing it and showing
# it on a screen, then film the original and both copies with the same simulated camera.

# %%
#| label: fig-recapture
#| caption: A live face and two simulated attacks, with a patch of each enlarged below.
rng, camera = np.random.default_rng(0), CAMERAS["phone"]
portrait, box = astronaut()[:256, 96:352], (80, 65, 175, 180)
scenes = {"live": portrait} | {s: recapture(portrait, box, s, rng)[0] for s in ("print", "replay")}
images = {name: camera.capture(scene, rng)[64:192, 64:192] for name, scene in scenes.items()}
patches = [image[20:68, 20:68] for image in images.values()]
show_images([*images.values(), *patches], list(images), columns=3, interpolation="nearest")

# %% [markdown]
# The copies are softer and their colors have shifted. Close up, the lashes and the grain of the
# skin are gone, and the screen has added faint bands of color.
#
# ## The twelve quality features
#
# Each feature turns an image into an intermediate map, and summarizes that map in 1 to 216 numbers.
# `QualityFeatures` computes all twelve. It needs fitting only for NIQE, which compares an image
# with undistorted ones: here, tiles from the rest of the photograph.

# %%
#| label: tbl-feature-lengths
#| caption: How many numbers each feature reports.
tiles = astronaut()[256:].reshape(4, 64, 8, 64, 3).swapaxes(1, 2).reshape(-1, 64, 64, 3)
pristine = np.stack([camera.capture(tile, rng) for tile in tiles])
extractor = QualityFeatures(ALL_FEATURES).fit(pristine)
values = extractor.transform(list(images.values())).set_axis(list(images))
feature_names = values.columns.str.split(".").str[0]
feature_names.value_counts(sort=False).rename_axis(None).to_frame("numbers")

# %% [markdown]
# The next three figures give each feature a row: a map of what it responds to, on one color scale
# for the three images, and one of the numbers that it reports.


# %% jupyter={"source_hidden": true} tags=["hide-input"]
def plot_feature_maps(rows):
    """Draw a row for each {column: (description, image -> map, colormap)}."""
    _, grid = plt.subplots(len(rows), 4, figsize=(7.5, 1.65 * len(rows)), width_ratios=[3, 3, 3, 5])
    for (*panels, ax), (column, (description, compute_map, cmap)) in zip(
        grid, rows.items(), strict=True
    ):
        maps = [compute_map(image) for image in images.values()]
        low, high = np.percentile(maps, [1, 99])
        for panel, feature_map in zip(panels, maps, strict=True):
            panel.imshow(feature_map, cmap=cmap, vmin=low, vmax=high, interpolation="nearest")
            panel.set(xticks=[], yticks=[])
        panels[0].set_ylabel(description, fontsize=9)
        bars = ax.barh(list(images), values[column], color=[*CLASS_COLORS.values(), "#E69F00"])
        ax.bar_label(bars, fmt="%.3g", padding=3, fontsize=8)
        ax.set_title(column, fontsize=8, loc="right")
        ax.set(xticks=[], ylim=(2.6, -0.6), xmargin=0.3)
        ax.grid(False)
    for panel, name in zip(grid[0], images, strict=False):
        panel.set_title(name)


# %% [markdown]
# ### Sharpness
#
# Two lenses and a medium blur more than one lens. Four features look for the missing detail.
#
# - **Blurriness** blurs the image again and measures how little it changes. It also measures the
#   width of edges.
# - **HLFI**, the high-low frequency index, compares the low and high frequencies of the Fourier
#   spectrum. The low ones are at the center of the map.
# - **BIQI** fits a distribution to each of nine wavelet bands, and reports its variance and shape.
# - **GM-LOG** counts how gradient magnitudes and Laplacians of Gaussian occur together.


# %%
#| label: fig-sharpness
#| caption: What the four sharpness features respond to. Brighter is stronger.
def compute_blur_loss(image):
    return abs(to_grey(image) - ndimage.uniform_filter1d(to_grey(image), 9))


def compute_log_spectrum(image):
    return np.log1p(abs(np.fft.fftshift(np.fft.fft2(to_grey(image)))))


def compute_wavelet_band(image):
    return abs(pywt.dwt2(to_grey(image), "db9")[1][0])


def compute_gradient(image):
    return ndimage.gaussian_gradient_magnitude(to_grey(image), 0.5)


plot_feature_maps(
    {
        "blurriness.crete": ("Blurriness\nloss to a blur", compute_blur_loss, "magma"),
        "hlfi.index": ("HLFI\nlog spectrum", compute_log_spectrum, "magma"),
        "biqi.horizontal1_variance": ("BIQI\nfinest band", compute_wavelet_band, "magma"),
        "gmlog.gradient1": ("GM-LOG\ngradient", compute_gradient, "magma"),
    }
)

# %% [markdown]
# The copies' maps are darker in every row: they have less to lose to a blur, and weaker edges. The
# finest wavelet band shows it best, since it is almost empty. HLFI barely moves, because the low
# frequencies dominate any face.
#
# ### Color and light
#
# Ink and screens cannot reproduce every color, and paper and glass do not shine as skin does.
# These three features come from image distortion analysis, or IDA [@wen2015].
#
# - **Color** quantizes each channel to 32 levels, and reports the frequencies of the 100 commonest
#   colors and how many colors cover 99% of the pixels, in units of 2,000.
# - **Chromatic moments** are the mean, spread, skewness and tails of hue, saturation and value.
# - **Reflection** separates the specular component from the diffuse one, and measures its area and
#   strength.


# %%
#| label: fig-color
#| caption: What the three color features respond to. Brighter is commoner, or stronger.
def compute_color_frequency(image):
    codes = (image >> 3) @ [1024, 32, 1]
    return np.log(np.bincount(codes.ravel())[codes])


def compute_saturation(image):
    return rgb2hsv(image)[..., 1]


def compute_specular(image):
    return (image - features.remove_highlights(image))[..., 0]


plot_feature_maps(
    {
        "color.count": ("Color\nfrequency", compute_color_frequency, "viridis"),
        "chromatic_moment.saturation_mean": ("Moments\nsaturation", compute_saturation, "viridis"),
        "reflection.mean": ("Reflection\nspecular part", compute_specular, "viridis"),
    }
)

# %% [markdown]
# Both copies are less saturated. The print also uses fewer colors, but the replay does not, so one
# cue need not catch every kind of attack. Reflection is a rough estimate: it takes much of the pale
# background for glare, and its pixel-by-pixel sweep leaves streaks.
#
# ### Natural scene statistics
#
# Undistorted photographs share a statistical regularity. Take each pixel $x$, subtract the mean
# $\mu$ of its neighborhood, and divide by the neighborhood's contrast $\sigma$:
#
# $$
# \hat{x} = \frac{x - \mu}{\sigma + 1}.
# $$ (eq-mscn)
#
# These *MSCN coefficients* discard the scene and keep the grain. In a sharp photograph their
# histogram is close to a Gaussian, whatever it shows [@mittal2012].

# %%
#| label: fig-mscn
#| caption: The distribution of each image's MSCN coefficients.
coefficients = {name: mscn(to_grey(image))[3:-3, 3:-3].ravel() for name, image in images.items()}
_, ax = plt.subplots(figsize=(7.5, 2.4))
sns.kdeplot(coefficients, common_norm=False, palette=[*CLASS_COLORS.values(), "#E69F00"], ax=ax)
ax.set(xlabel="MSCN coefficient", xlim=(-2, 2))
plt.show()

# %% [markdown]
# Blur narrows the histogram, and noise or a fine pattern widens it. The last five features measure
# such departures.
#
# - **BRISQUE** fits the shape and variance of this histogram, and of the products of neighboring
#   coefficients.
# - **Robust BRISQUE** summarizes the same maps by L-moments, which outliers affect less.
# - **NIQE** makes similar fits in blocks of 32 pixels, and reports their distance from the pristine
#   model.
# - **HIGRADE-1** takes MSCN coefficients of each Lab channel and of its gradient, so it also sees
#   the grain of the color.
# - **DIIVINE** normalizes the bands of a steerable pyramid, at six orientations and two scales.


# %%
#| label: fig-scene-statistics
#| caption: What the five scene-statistics features respond to.
def compute_mscn(image):
    return mscn(to_grey(image))[3:-3, 3:-3]


def compute_neighbor_product(image):
    return compute_mscn(image)[:, 1:] * compute_mscn(image)[:, :-1]


def compute_block_distance(image):
    blocks = image.reshape(4, 32, 4, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3)
    return features.quality(blocks, "niqe", niqe_model=extractor.niqe_model).values.reshape(4, 4)


def compute_chroma_mscn(image):
    return mscn(rgb2lab(image)[..., 1] + 128)[3:-3, 3:-3]


def compute_oriented_band(image):
    return features.SteerablePyramid(to_grey(image)).compute_fine_bands()[2]


plot_feature_maps(
    {
        "brisque.full_mscn_variance": ("BRISQUE\nMSCN", compute_mscn, "gray"),
        "robust_brisque.full_horizontal_l2": ("Robust\nproducts", compute_neighbor_product, "gray"),
        "niqe.distance": ("NIQE\nblock distance", compute_block_distance, "magma"),
        "higrade1.a_full_mscn_std": ("HIGRADE-1\nMSCN of a*", compute_chroma_mscn, "gray"),
        "diivine.fine60_variance": ("DIIVINE\n60° band", compute_oriented_band, "gray"),
    }
)

# %% [markdown]
# The fine grain of the live face fades in both copies, and NIQE puts them further from the pristine
# model. HIGRADE's row shows something that the gray maps miss: the screen's moiré, as diagonal
# bands in the red-green channel.
#
# ### In the dataset
#
# One simulated face proves nothing, so we compute the same numbers for the dataset's training
# crops.

# %%
#| label: fig-quality
#| caption: Four quality measures on the training crops. Dashed lines mark the quartiles.
faces, splits, tables = compute_fold_features(study, ALL_FEATURES)
columns = ["blurriness.crete", "hlfi.index", "color.count", "brisque.full_mscn_variance"]
classes = get_class_names(faces.labels)
style = {"palette": CLASS_COLORS, "order": CLASS_COLORS, "inner": "quart", "fill": False, "cut": 0}
_, axes = plt.subplots(1, 4, figsize=(7.5, 3))
for ax, column in zip(axes, columns, strict=True):
    sns.violinplot(x=classes, y=tables[0][column], hue=classes, ax=ax, **style)
    ax.set(xticks=[0, 1], xticklabels=["bona\nfide", "attack"], ylabel="")
    ax.set_title(column.replace(".", "\n"), fontsize=9)

# %% [markdown]
# Where two violins overlap, that number alone cannot decide. A classifier combines many such weak
# cues, and we measure how well at the end of this chapter.
#
# ## Local binary patterns
#
# LBP asks each pixel one question: which of your neighbors are at least as bright as you
# [@ojala2002]? The answers, read counterclockwise from the right, are its pattern. Here is a pixel
# on a horizontal edge.

# %%
patch = np.array([[90, 95, 90], [40, 50, 45], [10, 15, 10]], dtype=np.uint8)
ring = patch[[1, 0, 0, 0, 1, 2, 2, 2], [2, 2, 1, 0, 0, 0, 1, 2]]
code = features.compute_lbp_codes(patch, points=8, radius=1)[1, 1]
{"pattern": (ring >= patch[1, 1]).astype(int).tolist(), "code": int(code)}

# %% [markdown]
# The three ones are the bright side of the edge. A pattern with at most one run of ones is
# *uniform*, and each of the 58 uniform patterns of eight bits has its own code. All the rest share
# one more.
#
# Only the order of the brightnesses matters, so the code is the same in bright light and in dim.
# For the same reason it records the faintest grain as faithfully as the strongest edge. The paper
# computes it for each channel of a color space. Below, the space is YCbCr, which separates
# brightness (Y) from two color differences.

# %%
#| label: fig-lbp
#| caption: LBP codes of each channel. Yellow marks flat and irregular patterns.
channels = features.convert_color_space(np.stack([images["live"], images["print"]]), "ycbcr")
codes = [features.compute_lbp_codes(image[..., c], 8, 1) for image in channels for c in range(3)]
titles = [f"{name}, {channel}" for name in ("live", "print") for channel in ("Y", "Cb", "Cr")]
show_images(codes, titles, columns=3, cmap="cividis", interpolation="nearest")

# %% [markdown]
# A classifier does not see these maps, but how often each code occurs in each of 49 overlapping
# windows of 32 pixels. The paper repeats this with wider rings of 16 and 24 neighbors, and the
# number of columns grows quickly.

# %%
#| label: tbl-lbp-scales
#| caption: The three scales of LBP.
lbp_faces = study.faces("train+dev", study.get_crop_config("deep-forest"))
scales = pd.DataFrame(SCALES, pd.Index([1, 2, 3], name="scale"), ["neighbors", "radius (px)"])
scales.assign(columns=[lbp(lbp_faces.images[:1], *scale, "ycbcr").shape[1] for scale in SCALES])

# %% [markdown]
# Do the counts differ between the classes? We add up the windows, and compare how often the
# training crops of each class use each code. Codes 1 to 56 come in runs of eight, each run one
# shape turned in eight directions.

# %%
#| label: fig-lbp-counts
#| caption: How much commoner each code is in attacks than in bona fide crops.
counts = lbp(lbp_faces.images, 8, 1, "ycbcr").reshape(-1, 3, 49, 59).sum(axis=2)
attack, live = (counts[lbp_faces.labels == label].mean(axis=0) + 1 for label in (0, 1))
excess = pd.DataFrame(100 * (attack / live - 1).T, columns=["Y", "Cb", "Cr"])
ax = sns.lineplot(excess)
sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1))
ax.axhline(0, color="0.2", linewidth=0.8)
ax.set_xlabel("LBP code (0 is a bright spot, 57 flat, 58 irregular)")
ax.set_ylabel("Excess in attacks (%)")
plt.show()

# %% [markdown]
# ## Which feature separates the classes?
#
# To compare features of different lengths, we give each to a linear classifier of its own. It
# scores subjects that it has not seen, on other cameras or recordings where the dataset allows. The
# measure is the AUC: how often a bona fide crop scores higher than an attack.

# %%
#| label: fig-separation
#| caption: Cross-validated AUC of each feature alone. The dashed line is chance.
quality_scores = compute_feature_scores(tables, faces.labels, splits)
auc = quality_scores.apply(lambda scores: 100 * roc_auc_score(faces.labels, scores))

lbp_table = pd.DataFrame(counts.reshape(len(counts), -1)).add_prefix("lbp.")
lbp_splits = make_subject_splits(lbp_faces.labels, lbp_faces.groups, seed)
lbp_scores = compute_feature_scores([lbp_table] * len(lbp_splits), lbp_faces.labels, lbp_splits)
auc["lbp"] = 100 * roc_auc_score(lbp_faces.labels, lbp_scores["lbp"])

auc = auc.sort_values(ascending=False)
ax = sns.barplot(auc, orient="h")
ax.axvline(50, color="0.2", linestyle="--")
ax.set(xlabel="AUC (%)", xlim=(0, 100))
plt.show()

# %% [markdown]
# A bar that ends well left of the line is a cue that reverses from one group of subjects, or one
# camera, to another.
#
# ## The answer

# %% jupyter={"source_hidden": true} tags=["remove-input"]
format_paragraph(
    f"On these data the most discriminative features are {format_list(auc.index[:3])}, with AUCs",
    f"of {auc.iloc[2]:.0f}% to {auc.iloc[0]:.0f}%. The lowest is {auc.index[-1]}, at",
    f"{auc.iloc[-1]:.0f}%.",
    "That cue reverses between the folds." if auc.iloc[-1] < 40 else "",
)

# %% [markdown]
# **Limits.** These features measure the whole path from face to file. A softer camera, a darker
# room or harder compression moves them just as a printer does, and they cannot tell which it was.
# LBP and the quality features are each measured on their own method's crop, so one may see more of
# the background.
#
# **Try it.** Replace `CAMERAS["phone"]` with `CAMERAS["webcam"]`. Does the live face through the
# webcam look, by the numbers, more like the live face or the print through the phone?
