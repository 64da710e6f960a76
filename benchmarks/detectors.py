"""Cases for saved detectors, against facenet-pytorch's MTCNN at its default settings."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import av
import numpy as np
import skimage.data
from PIL import Image, ImageOps

from benchmarks.baselines import load_facenet_mtcnn
from benchmarks.timing import Case
from benchmarks.workload import Workload
from fasbook import load_model

_BASELINE = "MTCNN alone"
_FASBOOK_COMMAND = ("-c", "from fasbook.cli.app import main; main()")
_MTCNN_COMMAND = (
    "-c",
    "import sys, facenet_pytorch, PIL.Image\nmtcnn = facenet_pytorch.MTCNN()\n"
    "for path in sys.argv[1:]: mtcnn.detect(PIL.Image.open(path).convert('RGB'))",
)


def _call_each(function: Callable, items: Sequence) -> Callable[[], object]:
    return lambda: [function(item) for item in items]


def _run_python(*arguments: object, **variables: str) -> None:
    environment = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"} | variables
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"The timed process failed:\n{process.stderr}")


def _find_face_frame(workload: Workload) -> np.ndarray:
    detector = load_model(workload.get_model_path(workload.methods[0]))
    return next(frame for frame in workload.frames if detector.analyze_frame(frame).face_count)


def _write_jpeg(workload: Workload, frame: np.ndarray) -> Path:
    path = workload.temporary_directory / f"{frame.shape[1]}.jpg"
    Image.fromarray(frame).save(path, quality=90)
    return path


def generate_frame_cases(workload: Workload) -> Iterator[Case]:
    """`analyze_frame`, one call for each decoded frame."""
    frames = workload.frames
    baseline = _call_each(load_facenet_mtcnn().detect, list(map(Image.fromarray, frames)))
    for method in workload.methods:
        analyze = _call_each(load_model(workload.get_model_path(method)).analyze_frame, frames)
        name, size = f"analyze_frame, {method}", f"per frame of {len(frames)}"
        target = {"fast": 6, "robust": 1.5}.get(method)
        yield Case(name, size, analyze, _BASELINE, baseline, target, len(frames))


def generate_score_cases(workload: Workload) -> Iterator[Case]:
    """`fasbook score` as a process, against a process that decodes the files and runs MTCNN."""
    paths = workload.paths
    baseline = partial(_run_python, *_MTCNN_COMMAND, *paths)
    for method in workload.methods:
        model = workload.get_model_path(method)
        score = partial(_run_python, *_FASBOOK_COMMAND, "score", model, *paths)
        name, size = f"fasbook score, {method}", f"per file of {len(paths)}, with process start"
        target = {"fast": 8, "robust": 2}.get(method)
        yield Case(name, size, score, _BASELINE, baseline, target, len(paths), True)


def generate_faceless_cases(workload: Workload) -> Iterator[Case]:
    """Frames without a face, against frames of the same size with one."""
    height, width = _find_face_frame(workload).shape[:2]
    photographs = (skimage.data.coffee(), skimage.data.rocket(), skimage.data.brick())
    images = (Image.fromarray(photograph).convert("RGB") for photograph in photographs)
    faceless = [np.array(ImageOps.fit(image, (width, height))) for image in images]
    for method in workload.methods:
        analyze = load_model(workload.get_model_path(method)).analyze_frame
        candidates = workload.frames[:: -(-len(workload.frames) // 30)]
        faces = [f for f in candidates if f.shape[:2] == (height, width) and analyze(f).face_count]
        yield Case(
            f"analyze_frame without a face, {method}",
            f"{width} × {height}",
            _call_each(analyze, [faceless[index % len(faceless)] for index in range(len(faces))]),
            "frames with a face",
            _call_each(analyze, faces),
            1 / 3 if method == "fast" else None,
            len(faces),
        )


def generate_photograph_cases(workload: Workload) -> Iterator[Case]:
    """One frame, enlarged to a 4K JPEG file, with decoding included in both timings."""
    frame = np.array(ImageOps.pad(Image.fromarray(_find_face_frame(workload)), (3840, 2160)))
    path, mtcnn = _write_jpeg(workload, frame), load_facenet_mtcnn()
    for method in workload.methods:
        detector = load_model(workload.get_model_path(method))
        yield Case(
            f"score_files on a photograph, {method}",
            "3840 × 2160 JPEG",
            lambda detector=detector: list(detector.score_files([path])),
            _BASELINE,
            lambda: mtcnn.detect(Image.open(path)),
        )


def generate_video_cases(workload: Workload) -> Iterator[Case]:
    """Time a 720p H.264 video of one translating frame, against decoding every frame."""
    frame = np.array(ImageOps.pad(Image.fromarray(_find_face_frame(workload)), (1280, 720)))
    path, frame_count = workload.temporary_directory / "video.mp4", workload.sizes.video_frames
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", 30, width=1280, height=720)
        for index in range(frame_count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(frame, index, 1))))
        container.mux(stream.encode())

    def decode_video() -> None:
        with av.open(path) as container:
            for video_frame in container.decode(video=0):
                video_frame.to_ndarray(format="rgb24")

    for method in workload.methods:
        detector = load_model(workload.get_model_path(method))
        yield Case(
            f"score_files on a video, {method}",
            f"1280 × 720, {detector.frames} of {frame_count} frames",
            lambda detector=detector: list(detector.score_files([path])),
            "PyAV decoding alone",
            decode_video,
        )


def generate_startup_cases(workload: Workload) -> Iterator[Case]:
    """One image, from process start to exit."""
    path = _write_jpeg(workload, _find_face_frame(workload))
    baseline = partial(_run_python, *_MTCNN_COMMAND, path)
    yield Case("fasbook --help", "new process", partial(_run_python, *_FASBOOK_COMMAND, "--help"))
    for method in workload.methods:
        model = workload.get_model_path(method)
        score = partial(_run_python, *_FASBOOK_COMMAND, "score", model, path)
        yield Case(f"fasbook score, {method}", "one image, new process", score, _BASELINE, baseline)


def generate_contention_cases(workload: Workload) -> Iterator[Case]:
    """`fasbook train` from an empty cache with and without one CPU-bound process."""

    def train_detector(method: str) -> None:
        directory = Path(mkdtemp(dir=workload.temporary_directory))
        manifest, model = directory / "manifest.csv", directory / "model.fasbook"
        workload.experiment.dataset.manifest.to_csv(manifest, index=False)
        options = ("--data", manifest, "--method", method, "--preset", workload.preset)
        cache = str(directory / "cache")
        _run_python(*_FASBOOK_COMMAND, "train", *options, "--out", model, FASBOOK_CACHE=cache)

    def train_under_contention(method: str) -> None:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
            try:
                train_detector(method)
            finally:
                process.kill()

    for method in workload.methods:
        yield Case(
            f"fasbook train beside a busy process, {method}",
            f"{workload.preset} preset",
            partial(train_under_contention, method),
            "the same alone",
            partial(train_detector, method),
            target=1 / 2.5,
            is_baseline_slow=True,
            is_slow=True,
        )
