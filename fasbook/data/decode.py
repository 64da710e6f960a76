"""Image and video files as upright sRGB frames."""

import os
import struct
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from fasbook._utils.validation import FasbookError
from fasbook.data.srgb import build_icc_transform, convert_to_srgb, needs_conversion

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer
    from av.video.stream import VideoStream

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff"}
    | {".heic", ".heif", ".hif", ".avif", ".jp2", ".pgm", ".ppm", ".pnm"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".avi", ".webm", ".mkv", ".wmv", ".asf", ".flv"}
    | {".mts", ".m2ts", ".mpg", ".mpeg"}
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES

MAX_IMAGE_PIXELS = 250_000_000  # phones reach 200 million
MAX_BITMAP_PIXELS = 100_000_000  # in other formats, where a small file can expand to gigabytes
MAX_VIDEO_PIXELS = 100_000_000  # 8K has 35 million
MAX_FRAMES = 2_000_000  # over two hours at 240 frames a second

_IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
# Without whitelists, FFmpeg would detect a playlist named clip.mp4 and follow its links.
_CONTAINER_OPTIONS = {
    "format_whitelist": "mov,avi,matroska,asf,flv,mpegts,mpeg,mpegvideo",
    "protocol_whitelist": "file",
}
_SYSTEM_NAMES = {"__MACOSX", "$RECYCLE.BIN", "@eaDir", "Thumbs.db", "desktop.ini"}
_YCGCO = 8  # matrix coefficients in ITU-T H.273
# The colorspace filter changes only the matrix. swscale does not support YCgCo.
_YCGCO_FILTER = ("colorspace", "iall=bt709:all=bt709:ispace=ycgco:fast=1")


class UnreadableError(FasbookError):
    """A file that is missing, damaged, too large, or not a supported image or video."""


def list_files(directory: str | Path) -> list[Path]:
    """Return every file under ``directory``, sorted, except hidden and system files.

    Symbolic links to directories are followed, except those that lead to an ancestor.
    """
    paths: list[Path] = []
    # Each entry: a directory, its real path, and the real paths in which links were followed.
    stack: list[tuple[Path, str, tuple[str, ...]]] = []
    stack.append((Path(directory), os.path.realpath(directory), ()))
    while stack:
        parent, real_path, link_parents = stack.pop()
        try:
            entries = list(os.scandir(parent))
        except OSError as error:
            raise FasbookError(f"Cannot list the directory {parent}: {error.strerror}.") from error
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _SYSTEM_NAMES:
                continue
            path = parent / entry.name
            if not (path.is_dir() if entry.is_symlink() else entry.is_dir()):
                paths.append(path)
            elif not entry.is_symlink():
                stack.append((path, f"{real_path}{os.sep}{entry.name}", link_parents))
            else:
                target, ancestors = os.path.realpath(path), (*link_parents, real_path)
                if not any(Path(ancestor).is_relative_to(target) for ancestor in ancestors):
                    stack.append((path, target, ancestors))
    return sorted(paths)


def list_media_files(directory: str | Path) -> list[Path]:
    """Return the images and videos among `list_files`."""
    return [path for path in list_files(directory) if path.suffix.lower() in MEDIA_SUFFIXES]


def read_frames(
    path: str | Path, count: int = 5, limit: int = 0
) -> Iterator[tuple[int, np.ndarray]]:
    """Decode a still image, or evenly spaced frames of a video, one at a time.

    Parameters
    ----------
    path
        A local file. Its suffix says whether it is a video, and its content which format it has.
    count
        The video is cut into this many equal parts, and the middle frame of each is taken. A clip
        with fewer frames gives them all.
    limit
        If positive, only the video's first ``limit`` frames are considered.

    Yields
    ------
    index : int
        The frame's position in the video, from 0. A still image is frame 0.
    frame : ndarray of shape (height, width, 3)
        Upright ``uint8`` sRGB with square pixels.

    Raises
    ------
    UnreadableError
        During iteration, so a video damaged in the middle may give some frames first.
    """
    if count < 1 or limit < 0:
        raise FasbookError(
            f"count must be at least 1 and limit at least 0, not count={count} and limit={limit}."
        )
    path = Path(path)
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a forbidden directory)
        raise _make_error(path, "there is no such file")
    if not path.stat().st_size:
        raise _make_error(path, "the file is empty")
    if path.suffix.lower() in VIDEO_SUFFIXES:
        yield from _read_video(path, partial(_sample_indices, count), limit)
    else:
        yield 0, _read_image(path)


def read_video_frames(
    path: str | Path, indices: list[int], limit: int = 0
) -> Iterator[tuple[int, np.ndarray]]:
    """Like `read_frames`, for those of the ascending ``indices`` that the video has."""
    return _read_video(
        Path(path), lambda frame_count: [i for i in indices if i < frame_count], limit
    )


def _sample_indices(count: int, frame_count: int) -> list[int]:
    count = min(count, frame_count)
    return [(2 * part + 1) * frame_count // (2 * count) for part in range(count)]


def _make_error(path: Path, cause: object) -> UnreadableError:
    if isinstance(cause, MemoryError):
        cause = "there is not enough memory to decode it"
    cause = getattr(cause, "strerror", None) or cause
    return UnreadableError(f"Cannot read {path}: {str(cause).strip().rstrip('.')}.")


def _check_pixel_count(width: int, height: int, limit: int) -> None:
    if width * height > limit:
        raise ValueError(f"{width} × {height} pixels is over the limit of {limit:,}")


def _read_image(path: Path) -> np.ndarray:
    # Pillow's own limit is below the largest phone photos, and can only be set for the process.
    if Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_IMAGE_PIXELS)
    try:
        with path.open("rb") as file:
            image = _open_image(file)
            is_photo = image.format in ("JPEG", "MPO", "HEIF", "AVIF")
            _check_pixel_count(*image.size, MAX_IMAGE_PIXELS if is_photo else MAX_BITMAP_PIXELS)
            pixels, orientation = _decode_image(image, file), 1
            with suppress(Exception):  # malformed metadata do not invalidate the pixels
                # This includes XMP. TIFF and HEIC are already upright, and have dropped the tag.
                orientation = range(9).index(image.getexif()[ExifTags.Base.Orientation])
        return _reorient(
            pixels, orientation > 4, orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)
        )
    except UnidentifiedImageError as error:
        raise _make_error(path, "it is damaged, or not a supported image format") from error
    except Image.DecompressionBombError as error:
        raise _make_error(path, f"it is over the limit of {MAX_IMAGE_PIXELS:,} pixels") from error
    except ImportError:
        raise  # a broken installation
    except Exception as error:  # damage raises anything from IndexError to SyntaxError
        raise _make_error(path, error) from error


def _open_image(file: BinaryIO) -> Image.Image:
    """Read only the header."""
    header = file.read(32)
    file.seek(0)
    if header[4:8] == b"ftyp" and b"avif" not in header and b"avis" not in header:
        from pillow_heif import HeifImageFile

        return HeifImageFile(file)
    return Image.open(file, formats=_IMAGE_FORMATS)


def _decode_image(image: Image.Image, file: BinaryIO) -> np.ndarray:
    """Return the stored pixels as uint8 sRGB."""
    profile, nclx = image.info.get("icc_profile"), image.info.get("nclx_profile")
    mode = "CMYK" if image.mode == "CMYK" else "RGB"
    transform = build_icc_transform(profile, mode) if profile else None
    if image.format in ("JPEG", "MPO") and image.mode == "RGB" and not transform:
        file.seek(0)  # OpenCV gives the same pixels as Pillow, without copying them
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
        if pixels is None:
            raise ValueError("it is truncated or damaged")
        return pixels
    image.load()
    # Pillow scales 16-bit color as it loads, but would clip 16-bit gray.
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise ValueError("its samples have no fixed range; save it with 8 or 16 unsigned bits")
    image.info.pop("transparency", None)
    image = image if image.mode == mode else image.convert(mode)
    image = transform.apply(image) if transform else image
    pixels = np.array(image if image.mode == "RGB" else image.convert("RGB"))
    codes = (nclx["color_primaries"], nclx["transfer_characteristics"]) if nclx else (1, 1)
    return convert_to_srgb(pixels, *codes) if needs_conversion(*codes) and not profile else pixels


def _reorient(pixels: np.ndarray, transpose: bool, flip_x: bool, flip_y: bool) -> np.ndarray:
    """Transpose, then flip. The result is C-contiguous."""
    pixels = cv2.transpose(pixels) if transpose else np.ascontiguousarray(pixels)
    return (
        cv2.flip(pixels, -1 if flip_x and flip_y else int(flip_x)) if flip_x or flip_y else pixels
    )


def _read_video(
    path: Path, select_indices: Callable[[int], list[int]], limit: int
) -> Iterator[tuple[int, np.ndarray]]:
    import av

    try:
        with _open_video(path) as container:
            stream = _find_video_stream(container)
            frame_count, times, key_times = _scan_packets(container, stream)
            frame_count = min(frame_count, limit or frame_count)
            frame_indices = select_indices(frame_count)
            count = len(frame_indices)
            decoded_count = 0
            if len(times):
                for frame in _seek_frames(container, stream, times[frame_indices], key_times):
                    yield frame_indices[decoded_count], _render_frame(frame, stream)
                    decoded_count += 1
        if (
            decoded_count < count
        ):  # timestamps did not identify the frames, so decode from the start
            with _open_video(path) as container:
                stream = _find_video_stream(container)
                for index, frame in enumerate(container.decode(stream)):
                    if index == frame_indices[decoded_count]:
                        yield index, _render_frame(frame, stream)
                        decoded_count += 1
                    if decoded_count == count:
                        break
        if not frame_count or (count and not decoded_count):
            raise ValueError("it has no frame that can be decoded")
    except (av.FFmpegError, MemoryError, OSError, ValueError) as error:
        raise _make_error(path, error) from error


def _open_video(path: Path) -> InputContainer:
    import av

    try:
        return av.open(
            f"file:{path}",  # so that a name with a colon is not taken for a URL
            container_options=_CONTAINER_OPTIONS,
            options={"max_pixels": str(MAX_VIDEO_PIXELS)},  # opening may decode a frame
        )
    except (ValueError, EOFError) as error:
        raise ValueError("it is damaged, truncated, or not a supported video format") from error


def _find_video_stream(container: InputContainer) -> VideoStream:
    """Return the first video stream that is not cover art, after validating its header."""
    for stream in container.streams.video:
        if stream.codec_context and not stream.disposition & stream.disposition.attached_pic:
            _check_pixel_count(
                stream.codec_context.width, stream.codec_context.height, MAX_VIDEO_PIXELS
            )
            _check_frame_count(stream.frames)
            stream.codec_context.options = {"max_pixels": str(MAX_VIDEO_PIXELS)}
            return stream
    raise ValueError("it has no video stream in a known codec")


def _check_frame_count(frame_count: int) -> None:
    if frame_count > MAX_FRAMES:
        raise ValueError(f"it is over the limit of {MAX_FRAMES:,} frames")


def _scan_packets(
    container: InputContainer, stream: VideoStream
) -> tuple[int, np.ndarray, np.ndarray]:
    """Count the frames without decoding them, since a header's count may be absent or wrong.

    Also returns the sorted timestamps of the frames and of the key frames. The first array is
    empty where timestamps do not identify frames.
    """
    frame_count, end = 0, 0.0
    times, key_times = array("q"), array("q")
    for packet in container.demux():  # every stream: audio may end after video
        if packet.is_corrupt:
            raise ValueError("it is truncated or damaged")
        time = packet.dts if packet.pts is None else packet.pts
        if time is not None:
            end = max(end, (time + (packet.duration or 0)) * float(packet.time_base))
        if packet.stream_index != stream.index or not packet.size:
            continue
        if packet.is_keyframe and packet.pts is not None:
            key_times.append(packet.pts)
        if not packet.is_discard:  # frames trimmed by an edit list are never shown
            frame_count += 1
            _check_frame_count(frame_count)
            if packet.pts is not None:
                times.append(packet.pts)

    is_avi = container.format.name == "avi"
    # FFmpeg corrects the duration of a truncated AVI, but not the frame count in its header.
    stated_duration = stream.frames * float(stream.time_base or 0) if is_avi else 0
    stated_duration = stated_duration or (container.duration or 0) / 1e6
    if 0 < frame_count != stream.frames and end < stated_duration - max(
        0.25, 2 * end / frame_count
    ):
        raise ValueError(f"it is truncated, with {end:.1f} of its {stated_duration:.1f} seconds")

    unique_times = np.unique(times)
    # AVI stores only the order of decoding, which B-frames make differ from that of display.
    # MPEG streams have no index, so a seek may miss the key frame.
    is_reordered = is_avi and stream.codec_context.has_b_frames
    if len(unique_times) < frame_count or is_reordered or container.format.name.startswith("mpeg"):
        unique_times = unique_times[:0]
    return frame_count, unique_times, np.sort(key_times)


def _seek_frames(
    container: InputContainer, stream: VideoStream, times: np.ndarray, key_times: np.ndarray
) -> Iterator[VideoFrame]:
    """Decode the frame at each time from the key frame before it. Stop at the first miss."""
    import av

    frames: Iterator[VideoFrame] = iter(())
    current_time = -np.inf
    for time, keys_before in zip(times, np.searchsorted(key_times, times, "right"), strict=True):
        if not keys_before:
            return
        if key_times[keys_before - 1] > current_time:
            try:
                container.seek(int(key_times[keys_before - 1]), stream=stream)
            except av.FFmpegError:
                return
            frames = container.decode(stream)
        frame = next((each for each in frames if each.pts is None or each.pts >= time), None)
        if frame is None or frame.pts != time:
            return
        current_time = time
        yield frame


def _render_frame(frame: VideoFrame, stream: VideoStream) -> np.ndarray:
    """Return the frame as a player shows it: progressive, sRGB, with square pixels, upright."""
    if frame.is_corrupt:
        raise ValueError("it has a damaged frame")
    width = max(1, round(frame.width * float(stream.sample_aspect_ratio or 1)))
    _check_pixel_count(width, frame.height, MAX_VIDEO_PIXELS)
    # frame.rotation would report a mirror image as a half turn, so read the matrix itself.
    matrix = frame.side_data.get("DISPLAYMATRIX")
    xx, xy, _, yx, yy = (
        (1, 0, 0, 0, 1) if matrix is None else struct.unpack_from("5i", bytes(matrix))
    )
    codes = int(frame.color_primaries), int(frame.color_trc)
    if frame.interlaced_frame:
        frame = _filter_frame(frame, "estdif", "mode=frame")  # needs no neighboring frame
    if frame.colorspace == _YCGCO:
        frame = _filter_frame(frame, *_YCGCO_FILTER)
    if needs_conversion(*codes):
        pixels = convert_to_srgb(frame.to_ndarray(format="rgb48le", width=width), *codes)
    else:
        pixels = frame.to_ndarray(format="rgb24", width=width)
    if abs(xy) > abs(xx):
        return _reorient(pixels, True, yx < 0, xy < 0)
    return _reorient(pixels, False, xx < 0, yy < 0)


def _filter_frame(frame: VideoFrame, name: str, arguments: str) -> VideoFrame:
    """Apply one FFmpeg filter to one frame."""
    from av.filter import Graph

    graph = Graph()
    size = f"video_size={frame.width}x{frame.height}:time_base=1/25:pix_fmt={frame.format.name}"
    source = graph.add("buffer", f"{size}:colorspace={frame.colorspace}:range={frame.color_range}")
    graph.link_nodes(source, graph.add(name, arguments), graph.add("buffersink")).configure()
    graph.vpush(frame)
    graph.vpush(None)
    return graph.vpull()
