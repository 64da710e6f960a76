import os
import struct
import subprocess
import sys
import tracemalloc
import zlib
from fractions import Fraction

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from fasbook._utils.validation import FasbookError
from fasbook.data import decode
from fasbook.data.decode import UnreadableError, list_files, list_media_files, read_frames

# Four quadrants of different colors, so that any rotation or reflection is detected.
COLORS = np.array([[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [220, 220, 60]]], np.uint8)
IMAGE = COLORS.repeat(24, axis=0).repeat(32, axis=1)
IMAGE_FORMATS = ["jpg", "png", "bmp", "webp", "tiff", "heic", "avif", "gif", "ppm"]
VIDEO_FORMATS = [
    ("mp4", "libx264", {"bf": "3"}),
    ("mp4", "libx264", {"x264-params": "open-gop=1:bframes=3:b-adapt=0:scenecut=0"}),
    ("mov", "mjpeg", {}),
    ("avi", "mpeg4", {}),
    ("avi", "mpeg4", {"bf": "2"}),
    ("avi", "libx264", {"bf": "3"}),
    ("webm", "libvpx", {}),
    ("mkv", "libx264", {"bf": "3"}),
    ("3gp", "mpeg4", {}),
    ("mts", "libx264", {"bf": "3"}),
    ("wmv", "wmv2", {}),
    ("mpg", "mpeg2video", {"bf": "2"}),
    ("flv", "libx264", {}),
]


def save_image(path, pixels, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image = Image.fromarray(np.ascontiguousarray(pixels))
    if path.suffix == ".heic":
        pillow_heif.from_bytes("RGB", image.size, image.tobytes()).save(path, exif=exif.tobytes())
    else:
        image.save(path, exif=exif)
    return path


def save_video(path, frames, codec="libx264", options=None, *, setup=None, times=None, muxer=None):
    with av.open(str(path), "w", container_options=muxer or {}) as container:
        stream = container.add_stream(codec, rate=25, options={"g": "12", **(options or {})})
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if setup:
            setup(stream)
        for time, pixels in zip(times or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts = time
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def make_indexed_frames(count):
    """Frames that show their own index, as 16 black or white bars."""
    bits = (np.arange(count)[:, None] >> np.arange(16)) & 1
    rows = (255 * bits).astype(np.uint8).repeat(8, axis=1)
    return np.broadcast_to(rows[:, None, :, None], (count, 32, 128, 3))


def read_frame_index(frame):
    return int((frame[16, 4::8, 1] > 127) @ (1 << np.arange(16)))


def read_single_frame(path):
    [(index, frame)] = read_frames(path)
    assert index == 0
    assert frame.dtype == np.uint8
    assert frame.flags.c_contiguous and frame.flags.writeable
    return frame


def assert_similar(frame, expected):
    assert frame.shape == expected.shape
    assert np.abs(frame.astype(int) - expected).mean() < 8


def test_media_files_are_sorted_and_other_files_are_ignored(tmp_path):
    expected = ["a/deep/é 1.JPG", "a/z.HEIC", "b.Mov", "c.jpg/inner.png"]
    ignored = ["Thumbs.db", "a/._z.HEIC", ".git/x.png", "__MACOSX/a/z.jpg", "a/labels.txt"]
    for name in ignored + expected[::-1]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert list_media_files(tmp_path) == [tmp_path / name for name in expected]


def test_directory_symlinks_are_followed_except_cycles(tmp_path):
    root, external = tmp_path / ".hidden" / "data", tmp_path / "external"
    root.mkdir(parents=True)
    external.mkdir()
    (external / "a.jpg").touch()
    (root / "live").symlink_to(external)
    (root / "up").symlink_to(tmp_path)
    (root / "itself").symlink_to(root / "itself")
    (external / "back").symlink_to(root)
    assert list_media_files(root) == [root / "live" / "a.jpg"]


def test_missing_directory_error_names_the_path(tmp_path):
    with pytest.raises(FasbookError, match="absent"):
        list_media_files(tmp_path / "absent")


@pytest.mark.parametrize("suffix", IMAGE_FORMATS)
def test_images_read_as_rgb_regardless_of_suffix(tmp_path, suffix):
    path = save_image(tmp_path / f"a.{suffix}", IMAGE)
    assert_similar(read_single_frame(path), IMAGE)
    misnamed = path.rename(tmp_path / ("b.png" if suffix == "jpg" else "b.JPG"))
    assert_similar(read_single_frame(misnamed), IMAGE)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "heic", "avif"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    {
        2: IMAGE[:, ::-1],
        3: np.rot90(IMAGE, 2),
        4: IMAGE[::-1],
        5: IMAGE.swapaxes(0, 1),
        6: np.rot90(IMAGE, 1),
        7: np.rot90(IMAGE, 2).swapaxes(0, 1),
        8: np.rot90(IMAGE, 3),
    }.items(),
)
def test_exif_orientation_is_applied_once(tmp_path, suffix, orientation, stored):
    assert_similar(
        read_single_frame(save_image(tmp_path / f"a.{suffix}", stored, orientation)), IMAGE
    )


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", "jpg"), ("LA", "png"), ("P", "png"), ("RGBA", "png"), ("CMYK", "jpg"), ("CMYK", "tif")],
)
def test_color_modes_are_converted_to_rgb(tmp_path, mode, suffix):
    image = Image.fromarray(IMAGE).convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(tmp_path / f"a.{suffix}")
    gray = (IMAGE @ [0.299, 0.587, 0.114])[..., None].repeat(3, axis=2)
    assert_similar(read_single_frame(tmp_path / f"a.{suffix}"), gray if mode[0] == "L" else IMAGE)


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize("channels", [[1], [0, 1, 2]])
def test_16_bit_images_are_scaled(tmp_path, suffix, channels):
    pixels = IMAGE[..., channels]
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), pixels[..., ::-1].astype(np.uint16) * 257)
    assert (read_single_frame(tmp_path / f"a.{suffix}") == pixels).all()


def test_floating_point_images_are_refused_rather_than_read_as_black(tmp_path):
    Image.fromarray(np.full((8, 8), 0.5, np.float32)).save(tmp_path / "a.tiff")
    with pytest.raises(UnreadableError, match="no fixed range"):
        read_single_frame(tmp_path / "a.tiff")


@pytest.mark.parametrize("name", ["a.jpg", "a.mp4"])
@pytest.mark.parametrize(
    ("content", "cause"), [(None, "no such file"), (b"", "empty"), (b"some text" * 99, "not a")]
)
def test_invalid_file_error_names_the_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UnreadableError, match=f"{name}: .*{cause}"):
        read_single_frame(tmp_path / name)


def generate_noise(*shape):
    return np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)


@pytest.mark.parametrize("suffix", IMAGE_FORMATS)
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_truncated_images_are_unreadable(tmp_path, suffix):
    path = save_image(tmp_path / f"a.{suffix}", generate_noise(64, 64))
    content = path.read_bytes()
    for size in (3, 20, 200, len(content) // 2, len(content) * 9 // 10):
        path.write_bytes(content[:size])
        with pytest.raises(UnreadableError):
            read_single_frame(path)


@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_matches_pillow_and_truncation_is_detected(tmp_path, progressive):
    path = tmp_path / "a.jpg"
    Image.fromarray(generate_noise(65, 47)).save(path, progressive=progressive)
    with Image.open(path) as image:
        assert (read_single_frame(path) == np.asarray(image)).all()
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UnreadableError, match="truncated"):
        read_single_frame(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("width", "height", "cause"),
    [(16320, 12240, None), (16000, 16000, "over the limit"), (60000, 60000, "over the limit")],
)
def test_pixel_limit_allows_200_megapixel_photos(tmp_path, monkeypatch, width, height, cause):
    path = save_image(tmp_path / "a.jpg", IMAGE)
    size = struct.pack(">BHH", 8, *IMAGE.shape[:2])
    path.write_bytes(path.read_bytes().replace(size, struct.pack(">BHH", 8, height, width), 1))

    def raise_on_decode(*arguments):
        raise OSError("decoding began")

    monkeypatch.setattr(cv2, "imdecode", raise_on_decode)
    with pytest.raises(UnreadableError, match=cause or "decoding began"):
        read_single_frame(path)


def test_reading_a_jpeg_loads_no_video_or_heic_library(tmp_path):
    code = (
        "import sys; from fasbook.data.decode import read_frames; list(read_frames(sys.argv[1]));"
        "assert not {'av', 'pillow_heif', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, save_image(tmp_path / "a.jpg", IMAGE)], check=True)


@pytest.mark.parametrize(("suffix", "codec", "options"), VIDEO_FORMATS)
def test_frames_are_evenly_spaced_and_exact(tmp_path, suffix, codec, options):
    path = save_video(tmp_path / f"a.{suffix}", make_indexed_frames(100), codec, options)
    with av.open(str(path)) as container:
        all_frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert [index for index, _ in read_frames(path)] == [10, 30, 50, 70, 90]
    assert [index for index, _ in read_frames(path, 3, limit=30)] == [5, 15, 25]
    for count in (1, 4, 7, 13, 33, 100, 500):
        frames = dict(read_frames(path, count, limit=1000))
        assert len(frames) == min(count, 100)
        for index, frame in frames.items():
            assert read_frame_index(frame) == index
            assert (frame == all_frames[index]).all()


@pytest.mark.parametrize(("suffix", "codec", "options"), VIDEO_FORMATS)
@pytest.mark.parametrize("length", [1, 4])
def test_short_clips_give_every_frame_in_rgb(tmp_path, suffix, codec, options, length):
    frames = dict(
        read_frames(save_video(tmp_path / f"a.{suffix}", [IMAGE] * length, codec, options))
    )
    assert list(frames) == list(range(length))
    assert_similar(frames[0], IMAGE)


@pytest.mark.parametrize(
    ("name", "times", "indices"),
    [
        ("uneven.mkv", [index + index**2 // 9 for index in range(40)], [5, 15, 25, 35]),
        ("late.mp4", range(100, 140), [5, 15, 25, 35]),
        ("late.mkv", range(100, 140), [5, 15, 25, 35]),
        ("trimmed.mp4", range(-8, 32), [12, 20, 28, 36]),
    ],
)
def test_frame_sampling_handles_irregular_timestamps(tmp_path, name, times, indices):
    path = save_video(tmp_path / name, make_indexed_frames(40), times=times)
    assert [read_frame_index(frame) for _, frame in read_frames(path, 4)] == indices


def test_webm_without_duration_or_index_is_read(tmp_path):
    path = save_video(tmp_path / "a.webm", make_indexed_frames(40), "libvpx", muxer={"live": "1"})
    assert [read_frame_index(frame) for _, frame in read_frames(path, 4)] == [5, 15, 25, 35]


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_video_with_longer_audio_stream_is_read(tmp_path, suffix):
    def add_audio(video):
        audio = video.container.add_stream("aac", rate=8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        video.container.mux(audio.encode(silence) + audio.encode())

    path = save_video(tmp_path / f"a.{suffix}", make_indexed_frames(10), setup=add_audio)
    assert [read_frame_index(frame) for _, frame in read_frames(path)] == [1, 3, 5, 7, 9]


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_video_rotation_is_applied_once(tmp_path, suffix, degrees, mirrored):
    stored = np.rot90(IMAGE[:, ::-1] if mirrored else IMAGE, -degrees // 90)
    path = save_video(
        tmp_path / f"a.{suffix}",
        [stored] * 30,
        setup=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored),
    )
    for _, frame in read_frames(path):
        assert_similar(frame, IMAGE)


def test_sample_aspect_ratio_is_applied_before_rotation(tmp_path):
    def setup(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90)

    path = save_video(tmp_path / "a.mp4", [np.rot90(IMAGE, -1)[:, ::2]], setup=setup)
    assert_similar(read_single_frame(path), IMAGE)


@pytest.mark.parametrize(
    ("suffix", "codec", "muxer"),
    [
        ("mp4", "libx264", {}),
        ("mp4", "libx264", {"movflags": "faststart"}),
        ("avi", "mpeg4", {}),
        ("mkv", "libx264", {}),
        ("webm", "libvpx", {}),
    ],
)
def test_truncated_videos_are_unreadable(tmp_path, suffix, codec, muxer):
    path = save_video(tmp_path / f"a.{suffix}", generate_noise(50, 32, 32), codec, muxer=muxer)
    content = path.read_bytes()
    with av.open(str(path)) as container:
        between_frames = [packet.pos for packet in container.demux()][25]
    for size in (10, 300, between_frames, len(content) // 2, len(content) * 3 // 4):
        path.write_bytes(content[:size])
        with pytest.raises(UnreadableError):
            list(read_frames(path))


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("suffix", [*IMAGE_FORMATS, "mp4", "avi", "mkv"])
def test_random_corruption_yields_frames_or_unreadable_error(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    if suffix in IMAGE_FORMATS:
        save_image(path, IMAGE, orientation=6)
    else:
        save_video(path, make_indexed_frames(20))
    content = np.fromfile(path, np.uint8)
    rng = np.random.default_rng(0)
    error_count = 0
    for _ in range(40):
        corrupted = content.copy()
        max_offset = rng.choice([100, len(content)])
        corrupted[rng.integers(max_offset, size=4)] = rng.integers(256, size=4)
        corrupted.tofile(path)
        try:
            assert {frame.shape[2] for _, frame in read_frames(path)} == {3}
        except UnreadableError:
            error_count += 1
    assert error_count


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("limit", ["MAX_FRAMES", "MAX_VIDEO_PIXELS"])
def test_videos_over_a_limit_are_refused(tmp_path, monkeypatch, suffix, limit):
    path = save_video(tmp_path / f"a.{suffix}", make_indexed_frames(20))
    monkeypatch.setattr(decode, limit, 19)
    with pytest.raises(UnreadableError, match="over the limit of 19"):
        next(read_frames(path))


def test_playlist_is_not_followed(tmp_path):
    save_video(tmp_path / "real.mp4", make_indexed_frames(5))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    with pytest.raises(UnreadableError, match="not a supported video"):
        next(read_frames(tmp_path / "list.mp4"))


def test_name_with_colon_is_opened_as_file(tmp_path, monkeypatch):
    save_video(tmp_path / "take:1 é%d.mp4", [IMAGE])
    monkeypatch.chdir(tmp_path)
    assert_similar(read_single_frame("take:1 é%d.mp4"), IMAGE)


def test_metadata_in_another_encoding_is_ignored(tmp_path):
    path = save_video(
        tmp_path / "a.avi",
        [IMAGE],
        "mpeg4",
        setup=lambda stream: stream.container.metadata.update(title="cafe"),
    )
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert_similar(read_single_frame(path), IMAGE)


def test_long_video_is_decoded_partially_with_bounded_memory(tmp_path):
    path = save_video(tmp_path / "a.mov", make_indexed_frames(2000), "mjpeg")
    with av.open(str(path)) as container:
        packet = list(container.demux())[500]
    content = bytearray(path.read_bytes())
    content[packet.pos : packet.pos + packet.size] = bytes(packet.size)  # fails if decoded
    path.write_bytes(content)
    tracemalloc.start()
    indices = [read_frame_index(frame) for _, frame in read_frames(path)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert indices == [200, 600, 1000, 1400, 1800]
    assert peak < make_indexed_frames(2000).size / 20


def test_zero_frame_count_raises(tmp_path):
    with pytest.raises(FasbookError, match="count must be at least 1"):
        next(read_frames(tmp_path / "a.mp4", count=0))


@pytest.mark.parametrize(
    ("suffix", "saved_suffix"), [("jfif", "jpg"), ("mpo", "mpo"), ("hif", "heic"), ("pgm", "pgm")]
)
def test_less_common_image_suffixes_are_listed_and_read(tmp_path, suffix, saved_suffix):
    gray = IMAGE[..., :1].repeat(3, axis=2)
    path = save_image(tmp_path / f"a.{saved_suffix}", gray[..., 0] if suffix == "pgm" else gray)
    path = path.rename(tmp_path / f"a.{suffix}")
    (tmp_path / "notes.txt").touch()
    assert list_media_files(tmp_path) == [path]
    assert list_files(tmp_path) == [path, tmp_path / "notes.txt"]
    assert_similar(read_single_frame(path), gray)


def test_directory_walk_resolves_only_the_root_of_a_deep_tree(tmp_path, monkeypatch):
    directory = tmp_path.joinpath(*"d" * 400)
    directory.mkdir(parents=True)
    (directory / "a.jpg").touch()
    resolved, realpath = [], os.path.realpath
    monkeypatch.setattr(
        os.path, "realpath", lambda p, **kw: resolved.append(p) or realpath(p, **kw)
    )
    assert list_media_files(tmp_path) == [directory / "a.jpg"]
    assert resolved == [tmp_path]


@pytest.mark.parametrize("suffix", ["jpg", "webp"])
def test_xmp_orientation_is_applied(tmp_path, suffix):
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    Image.fromarray(np.rot90(IMAGE)).save(tmp_path / f"a.{suffix}", xmp=xmp)
    assert_similar(read_single_frame(tmp_path / f"a.{suffix}"), IMAGE)


SKIN_TONE = np.array([200, 120, 90])
LINEAR_SKIN_TONE = ((SKIN_TONE / 255 + 0.055) / 1.055) ** 2.4
SRGB_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
SRGB_TO_P3 = [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]
P3_SKIN_TONE = 1.055 * (SRGB_TO_P3 @ LINEAR_SKIN_TONE) ** (1 / 2.4) - 0.055


def encode_pq(linear):
    power = (linear * 203 / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def encode_hlg(linear):
    scaled = 12 * 0.265 * linear
    return np.where(scaled <= 1, scaled**0.5 / 2, 0.178833 * np.log(scaled - 0.284669) + 0.559911)


def save_planes(path, planes, pixel_format, parameters):
    """Encode three frames of YUV 4:4:4 ``planes`` with the x264 ``parameters``."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "1", "x264-params": parameters})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *planes.shape[1:], pixel_format
        frame = av.VideoFrame(encoder.width, encoder.height, pixel_format)
        for plane, values in zip(frame.planes, planes, strict=True):
            plane.update(values.round().astype("u2" if "10" in pixel_format else "u1").tobytes())
        for frame.pts in range(3):
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("signal", "tags"),
    [
        (encode_hlg(SRGB_TO_BT2020 @ LINEAR_SKIN_TONE), "colorprim=bt2020:transfer=arib-std-b67"),
        (encode_pq(SRGB_TO_BT2020 @ LINEAR_SKIN_TONE), "colorprim=bt2020:transfer=smpte2084"),
        (P3_SKIN_TONE, "colorprim=smpte432:transfer=iec61966-2-1"),
    ],
    ids=["hlg", "pq", "p3"],
)
def test_hdr_and_wide_gamut_video_is_converted_to_srgb(tmp_path, signal, tags):
    luma = signal @ [0.2627, 0.678, 0.0593]
    chroma = 512 + 896 * (signal[[2, 0]] - luma) / [1.8814, 1.4746]
    planes = np.ones((3, 64, 64)) * np.r_[64 + 876 * luma, chroma][:, None, None]
    path = save_planes(tmp_path / "a.mov", planes, "yuv444p10le", f"{tags}:colormatrix=bt2020nc")
    assert np.abs(next(read_frames(path))[1] - SKIN_TONE).max() <= 2


def make_p3_profile():
    """Return LittleCMS's sRGB profile with the colorants of Display P3, adapted to D50."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    colorants = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.292, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, values in colorants.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(65536 * value) for value in values))
    return bytes(profile)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "avif", "heic", "nclx.heic"])
def test_display_p3_photograph_is_converted_to_srgb(tmp_path, suffix):
    image = Image.new("RGB", (64, 64), tuple((255 * P3_SKIN_TONE).round().astype(int).tolist()))
    options = {"icc_profile": make_p3_profile()}
    if suffix == "nclx.heic":
        options = {"color_primaries": 12, "transfer_characteristics": 13, "matrix_coefficients": 6}
    if suffix.endswith("heic"):
        image = pillow_heif.from_pillow(image)
    image.save(tmp_path / f"a.{suffix}", quality=95, **options)
    assert np.abs(read_single_frame(tmp_path / f"a.{suffix}") - SKIN_TONE).max() <= 3


@pytest.mark.parametrize("is_valid", [True, False])
def test_srgb_or_invalid_profile_changes_no_pixel(tmp_path, is_valid):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    pixels = generate_noise(32, 32)
    Image.fromarray(pixels).save(
        tmp_path / "a.png", icc_profile=profile[: None if is_valid else 99]
    )
    assert np.array_equal(read_single_frame(tmp_path / "a.png"), pixels)


def test_interlaced_video_has_no_combing(tmp_path):
    planes = np.full((3, 64, 64), 128)
    planes[0] = 16
    planes[0, 0::2, 8:24] = planes[0, 1::2, 32:48] = 235  # a bar that moves between the fields
    path = save_planes(tmp_path / "a.mp4", planes, "yuv444p", "tff=1")
    for _, frame in read_frames(path):
        assert np.abs(np.diff(frame.astype(int), axis=0)).mean() < 3
        assert sorted([frame[:, 10:22].mean(), frame[:, 34:46].mean()]) == pytest.approx(
            [0, 255], abs=9
        )


def test_ycgco_video_is_read(tmp_path):
    ycgco = np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]) @ SKIN_TONE / 4 + (0, 128, 128)
    planes = np.ones((3, 64, 64)) * ycgco[:, None, None]
    path = save_planes(tmp_path / "a.mp4", planes, "yuv444p", "colormatrix=YCgCo:fullrange=on")
    assert np.abs(next(read_frames(path))[1] - SKIN_TONE).max() <= 3


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_oversized_png_is_unreadable_before_it_is_decoded(tmp_path):
    content = bytearray(save_image(tmp_path / "a.png", IMAGE).read_bytes())
    struct.pack_into(">II", content, 16, 15_780, 15_780)  # width and height in the IHDR chunk
    struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(UnreadableError, match="over the limit of 100,000,000"):
        read_single_frame(tmp_path / "a.png")


def test_memory_error_makes_one_file_unreadable(tmp_path, monkeypatch):
    def raise_memory_error(*arguments):
        raise MemoryError

    monkeypatch.setattr(cv2, "imdecode", raise_memory_error)
    with pytest.raises(UnreadableError, match="not enough memory"):
        read_single_frame(save_image(tmp_path / "a.jpg", IMAGE))
