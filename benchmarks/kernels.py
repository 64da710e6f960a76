"""Cases for the features, the forests and ResNet-50."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks import baselines
from benchmarks.timing import Case, limit_threads
from benchmarks.workload import Workload
from fasbook._utils.device import get_compute_dtype, get_device
from fasbook._utils.parallel import get_thread_count
from fasbook.features import ALL_FEATURES, FASS_FEATURES, SCALES, QualityFeatures, lbp, quality
from fasbook.models import DeepForest, NetworkClassifier, RandomForest


def _compute_lbp(images: np.ndarray, n_jobs: int = -1) -> list[np.ndarray]:
    return [lbp(images, *scale, "ycbcr", n_jobs=n_jobs) for scale in SCALES]


def _build_cascade(trees: int, layers: int, n_jobs: int = -1) -> DeepForest:
    return DeepForest(trees, max_layers=layers, patience=layers, random_state=0, n_jobs=n_jobs)


def generate_feature_cases(workload: Workload) -> Iterator[Case]:
    """LBP and the quality features, per image on one thread."""
    count = workload.sizes.images
    small, large = (workload.load_crops(m, count)[0] for m in ("deep-forest", "quality-rf"))
    skimage = "scikit-image LBP", partial(baselines.compute_skimage_lbp, small)
    opencv = "OpenCV BRISQUE", partial(baselines.compute_opencv_brisque, large)
    feature_sets = [
        ("BRISQUE", ["brisque"], opencv, 2),
        ("FASS's seven features", FASS_FEATURES, skimage, 2),
        ("All twelve features", ALL_FEATURES, skimage, 0.4),
        *((f"Feature {name}", [name], ("", None), None) for name in ALL_FEATURES),
    ]
    with limit_threads(1):
        yield Case(
            "Three-scale LBP", "128 px", partial(_compute_lbp, small, 1), *skimage, 25, count
        )
        for name, features, baseline, target in feature_sets:
            extract = partial(QualityFeatures(features, n_jobs=1).fit(large).transform, large)
            yield Case(name, "224 px", extract, *baseline, target, count)


def generate_forest_cases(workload: Workload) -> Iterator[Case]:
    """Fitting and prediction against scikit-learn, on all cores."""
    sizes = workload.sizes
    images, y = workload.load_crops("deep-forest", sizes.rows)
    for scale, target in (SCALES[0], 15), (SCALES[2], 10):
        table = lbp(images, *scale, "ycbcr")
        batch = lbp(images[: sizes.batch_size, ::-1].copy(), *scale, "ycbcr")  # not trained on
        forest = RandomForest(sizes.trees, random_state=0, n_jobs=-1)
        reference = RandomForestClassifier(sizes.trees, random_state=0, n_jobs=-1)
        size = f"{sizes.trees} trees, {table.shape[1]} columns"
        fit, fit_reference = (partial(model.fit, table, y) for model in (forest, reference))
        name = "Fit a forest", f"{size}, {len(y)} rows"
        yield Case(*name, fit, "scikit-learn", fit_reference, target, is_baseline_slow=True)
        name = "Predict", f"{size}, {len(batch)} rows"
        predict, predict_reference = (partial(m.predict_proba, batch) for m in (forest, reference))
        yield Case(*name, predict, "scikit-learn", predict_reference, 50)
        reference.set_params(n_jobs=1)  # faster than its thread pool on a small batch
        yield Case(*name, predict, "scikit-learn, one thread", predict_reference)

    table, shape = lbp(images, *SCALES[0], "ycbcr"), (sizes.cascade_trees, sizes.cascade_layers)
    yield Case(
        "Fit a cascade",
        f"{sizes.cascade_layers} layers of 8 × {sizes.cascade_trees} trees, {len(y)} rows",
        partial(_build_cascade(*shape).fit, table, y),
        "scikit-learn",
        partial(baselines.fit_sklearn_cascade, table, y, *shape),
        target=10,
        is_baseline_slow=True,
    )


def generate_batch_cases(workload: Workload) -> Iterator[Case]:
    """Time a batch through a deep forest and plain networks: the forest paper's Table 5."""
    sizes = workload.sizes
    images, y = workload.load_crops("deep-forest", sizes.rows)
    cascade = _build_cascade(sizes.trees, sizes.scoring_layers).fit(_compute_lbp(images), y)
    batch = images[: sizes.batch_size, ::-1].copy()
    large = workload.load_crops("resnet50", sizes.batch_size)[0]
    for network, target in ("resnet18", 4), ("vgg16", None), ("vit-b16", None):
        yield Case(
            "Deep forest, LBP included",
            f"{len(batch)} images, {sizes.scoring_layers} layers of 8 × {sizes.trees} trees",
            lambda: list(cascade.staged_predict_proba(_compute_lbp(batch))),
            f"torchvision {network}, CPU",
            partial(baselines.build_torchvision_scorer(network, "cpu"), large),
            target,
        )


def generate_thread_cases(workload: Workload) -> Iterator[Case]:
    """Two threads against one thread."""
    sizes = workload.sizes
    images, y = workload.load_crops("deep-forest", sizes.rows)
    large = workload.load_crops("quality-rf", 2 * sizes.images)[0]
    table, shape = lbp(images, *SCALES[0], "ycbcr"), (sizes.cascade_trees, sizes.cascade_layers)
    functions = {
        "Three-scale LBP": lambda n: _compute_lbp(images[: 8 * sizes.images], n),
        "FASS's seven features": lambda n: quality(large, n_jobs=n),
        "Fit a forest": lambda n: RandomForest(sizes.trees, n_jobs=n).fit(table, y),
        "Fit a cascade": lambda n: _build_cascade(*shape, n).fit(table, y),
    }
    with limit_threads(1):
        for name, function in functions.items() if get_thread_count(-1) > 1 else ():
            yield Case(
                name, "two threads", partial(function, 2), "one thread", partial(function, 1), 1.7
            )


def _describe_device() -> str:
    return f"{get_device().type}, {str(get_compute_dtype()).removeprefix('torch.')}"


def generate_network_scoring_cases(workload: Workload) -> Iterator[Case]:
    """ResNet-50 scoring against plain float32 PyTorch, on the selected device."""
    images, y = workload.load_crops("resnet50", workload.sizes.batch_size)
    network = NetworkClassifier("resnet50", epochs=1, batch_size=2, pretrained=False)
    yield Case(
        "ResNet-50 scoring",
        f"{len(images)} images, {_describe_device()}",
        partial(network.fit(images[:2], y[:2]).decision_function, images),
        "PyTorch float32",
        partial(baselines.build_torchvision_scorer("resnet50", str(get_device())), images),
        2.5 if "bfloat16" in _describe_device() else 1.5,
    )


def generate_network_training_cases(workload: Workload) -> Iterator[Case]:
    """One epoch of all of ResNet-50 against plain float32 PyTorch, on the selected device."""
    is_gpu = get_device().type != "cpu"
    image_count = workload.sizes.training_images * (64 if is_gpu else 1)
    images, y = workload.load_crops("resnet50", image_count)
    batch_size = 64 if is_gpu else 32
    network = NetworkClassifier("resnet50", epochs=1, batch_size=batch_size, pretrained=False)

    def train_network() -> None:
        network.fit(images, y).decision_function(images[:1])  # the result waits for the device

    yield Case(
        "ResNet-50 training",
        f"{len(y)} images in batches of {batch_size}, {_describe_device()}",
        train_network,
        "PyTorch float32",
        partial(baselines.train_torchvision_resnet50, images, y, batch_size, str(get_device())),
        3 if is_gpu else None,
    )
