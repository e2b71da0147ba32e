"""Every ordinary way of saving a clip reads the same; every spoiled file says what is wrong with it."""

import struct
import tracemalloc

import cv2
import numpy as np
import pytest

from tests.support.clips import ffmpeg, pair_of, read, save, scenery
from wmscore.errors import BadInput
from wmscore.inputs import video
from wmscore.inputs.sources import source_at
from wmscore.protocol import PROTOCOLS, Protocol

FRAMES = scenery(length=12, size=(64, 96))
BEST_JPEG = [
    cv2.IMWRITE_JPEG_QUALITY,
    100,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return save(tmp_path_factory.mktemp("clean") / "clean.mp4", FRAMES)


def error(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def test_pixels_equal_decords(clean):
    decord = pytest.importorskip("decord")
    np.testing.assert_array_equal(read(clean), decord.VideoReader(str(clean))[:].asnumpy())


def test_real_pixels_equal_decords(real_data):
    decord = pytest.importorskip("decord")
    for name in ("droid/train-0/0.mp4", "droid/val-199/2.mp4", "wm4vla-sample/rgb.mp4", "rlvr/gt/1.mp4"):
        expected = decord.VideoReader(str(real_data / name))[:49].asnumpy()
        np.testing.assert_array_equal(read(real_data / name, window=len(expected)), expected)


@pytest.mark.parametrize(
    ("name", "options", "levels"),
    [
        ("a.MOV", "-c copy -f mov", 0),
        ("a.mkv", "-c copy", 0),
        ("a b,c:[d]*..é視.mp4", "-c copy", 0),
        ("a.avi", "-c:v ffv1", 0),
        ("a.webm", "-c:v libvpx-vp9 -lossless 1 -cpu-used 8", 0),
        ("av1.mp4", "-c:v libaom-av1 -aom-params lossless=1 -cpu-used 8", 0),
        ("hevc10.mp4", "-c:v libx265 -pix_fmt yuv420p10le -x265-params lossless=1:log-level=none", 0),
        ("uneven.mkv", "-vf setpts=N*N/15/TB -fps_mode passthrough -qp 0", 0),
        ("full.mp4", "-vf scale=out_range=pc -color_range pc -qp 0", 2),
        ("full.webm", "-vf scale=out_range=pc -color_range pc -c:v libvpx-vp9 -lossless 1 -cpu-used 8", 2),
        ("a.gif", "-vf split[a][b];[a]palettegen[p];[b][p]paletteuse=dither=none", 8),
    ],
)
def test_codecs_and_containers(clean, tmp_path, name, options, levels):
    ffmpeg("-i", clean, *options.split(), f"file:{tmp_path / name}")
    assert error(read(tmp_path / name), read(clean)) <= levels


def test_bt709_and_bt601_are_both_within_two_levels_of_the_source(tmp_path):
    FRAMES.tofile(tmp_path / "rgb")
    source = "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "96x64", "-i", tmp_path / "rgb"
    for matrix, tag in (("bt601", "smpte170m"), ("bt709", "bt709")):
        options = f"-vf scale=out_color_matrix={matrix} -pix_fmt yuv444p -colorspace {tag} -qp 0"
        ffmpeg(*source, *options.split(), tmp_path / f"{matrix}.mp4")
        assert np.abs(read(tmp_path / f"{matrix}.mp4").astype(int) - FRAMES).max() <= 2


def test_sound_and_a_cover_picture_first(clean, tmp_path):
    cv2.imwrite(str(tmp_path / "cover.png"), FRAMES[0, :16, :16])
    inputs = ["-f", "lavfi", "-i", "anullsrc=d=1", "-i", tmp_path / "cover.png", "-i", clean]
    streams = ["-map", 0, "-map", 1, "-map", 2, "-c:v", "copy", "-disposition:v:0", "attached_pic"]
    ffmpeg(*inputs, *streams, tmp_path / "a.mp4")
    assert error(read(tmp_path / "a.mp4"), read(clean)) == 0


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_rotation_tag_is_applied_as_ffmpeg_applies_it(clean, tmp_path, degrees):
    matrix = {90: (0, 1, -1, 0), 180: (-1, 0, 0, -1), 270: (0, -1, 1, 0)}[degrees]
    content = bytearray(clean.read_bytes())
    start = content.index(b"tkhd") + 44
    a, b, c, d = (value << 16 for value in matrix)
    content[start : start + 20] = struct.pack(">5i", a, b, 0, c, d)
    (tmp_path / "tagged.mp4").write_bytes(content)
    ffmpeg("-i", tmp_path / "tagged.mp4", "-qp", 0, tmp_path / "upright.mp4")
    assert error(read(tmp_path / "tagged.mp4"), read(tmp_path / "upright.mp4")) == 0
    assert error(read(tmp_path / "tagged.mp4"), np.rot90(read(clean), -degrees // 90, (1, 2))) == 0


def test_a_file_trimmed_without_encoding_has_the_frames_it_shows(clean, tmp_path):
    ffmpeg("-ss", 5 / 15 - 0.001, "-i", clean, "-c", "copy", tmp_path / "trimmed.mp4")
    assert error(read(tmp_path / "trimmed.mp4"), read(clean)[5:]) == 0


@pytest.mark.parametrize(
    ("suffix", "alpha", "levels"), [("png", False, 0), ("PNG", True, 0), ("jpg", False, 1)]
)
def test_a_folder_of_frames_in_numeric_order(tmp_path, suffix, alpha, levels):
    odd = FRAMES[:, :63, :95]
    for number, frame in enumerate(odd):
        pixels = cv2.cvtColor(frame, cv2.COLOR_RGB2BGRA if alpha else cv2.COLOR_RGB2BGR)
        cv2.imwrite(str(tmp_path / f"{number}.{suffix}"), pixels, BEST_JPEG * bool(levels))
    (tmp_path / "._0.png").write_bytes(b"resource fork")
    assert error(read(tmp_path), odd) <= levels


def test_arrays(tmp_path):
    rgba = np.concatenate([FRAMES, FRAMES[..., :1]], axis=-1)
    for array in (FRAMES, FRAMES.transpose(0, 3, 1, 2), np.asfortranarray(FRAMES), rgba):
        np.savez_compressed(tmp_path / "a.npz", actions=np.zeros((12, 7)), frames=array)
        for path in (save(tmp_path / "a.npy", array), tmp_path / "a.npz"):
            assert error(read(path), FRAMES) == 0
    for grey in (FRAMES[..., 0], FRAMES[..., :1]):
        assert error(read(save(tmp_path / "a.npy", grey)), FRAMES[..., :1].repeat(3, -1)) == 0


def test_float_arrays_need_their_range(tmp_path):
    path = save(tmp_path / "a.npy", (FRAMES / 127.5 - 1).astype(np.float32))
    assert error(read(path, array_range=(-1, 1)), FRAMES) == 0
    with pytest.raises(BadInput, match="--array-range"):
        read(path)
    with pytest.raises(BadInput, match="not 0 to 1"):
        read(path, array_range=(0, 1))


def test_a_grey_video_of_odd_size(tmp_path):
    grey = FRAMES[:, :63, :95, :1].repeat(3, -1)
    ffmpeg("-i", save(tmp_path / "a.mp4", grey), "-pix_fmt", "gray", "-c:v", "ffv1", tmp_path / "a.mkv")
    assert error(read(tmp_path / "a.mkv"), grey) < 3


def test_other_sizes_are_stretched_as_the_benchmarks_reader_does(tmp_path):
    frames = scenery(length=50, size=(48, 83))
    expected = np.stack([cv2.resize(frame, (640, 480)) for frame in frames[:49]])
    clip = video.Clip(source_at(str(save(tmp_path / "a.npy", frames))), PROTOCOLS["wm4vla"])
    assert error(np.concatenate(list(clip.chunks(8))), expected) == 0


def test_a_clip_too_long_to_keep_reads_the_same(clean, monkeypatch):
    expected = read(clean)
    monkeypatch.setattr(video, "_KEPT_BYTES", 3 * FRAMES[0].nbytes)
    clip = video.Clip(source_at(str(clean)), Protocol())
    for _ in range(2):
        assert error(np.concatenate(list(clip.chunks(5))), expected) == 0


@pytest.mark.parametrize("name", ["a.mp4", "a.npy"])
def test_memory_follows_the_window(tmp_path, name):
    peaks = []
    for length in (81, 810):
        path = save(tmp_path / name, np.resize(scenery(size=(160, 240)), (length, 160, 240, 3)))
        tracemalloc.start()
        assert len(read(path, window=49)) == 49
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0] + (1 << 20)


def damaged(content):
    middle = content.index(b"mdat") + (content.index(b"moov") - content.index(b"mdat")) // 3
    return content[:middle] + bytes(range(60)) + content[middle + 60 :]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: b"", "is empty"),
        (lambda content: content[: len(content) // 2], "cannot be decoded"),
        (damaged, "damaged"),
        (
            lambda content: b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
            "Git LFS pointer",
        ),
        (lambda content: b"ffconcat version 1.0\nfile clean.mp4\n", "cannot be decoded"),
        (
            lambda content: (
                b"GIF89a" + struct.pack("<HH", 30000, 30000) + bytes(3) + b",\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
            ),
            "limit",
        ),
    ],
)
def test_spoiled_files_name_their_cause(clean, tmp_path, spoil, cause):
    (tmp_path / "a.mp4").write_bytes(spoil(clean.read_bytes()))
    with pytest.raises(BadInput, match=cause):
        read(tmp_path / "a.mp4", window=12)


@pytest.mark.parametrize(
    ("shape", "cause"), [((9, 9000, 9000, 3), "limit"), ((9, 64, 64, 3), "truncated"), ((9, 7), "expected")]
)
def test_an_arrays_header_is_checked_before_its_data(tmp_path, shape, cause):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
    with pytest.raises(BadInput, match=cause):
        read(tmp_path / "a.npy")


def test_the_length_limit(clean, monkeypatch):
    monkeypatch.setattr(video, "MAX_FRAMES", 11)
    with pytest.raises(BadInput, match="over 11 frames"):
        read(clean)
    assert len(read(clean, window=9)) == 9


def test_a_short_clip_names_both_lengths(tmp_path):
    with pytest.raises(BadInput, match="has 5 frames, and 12 are needed"):
        pair_of(tmp_path, FRAMES, FRAMES[:5]).generation.validate()


def test_side_by_side_is_refused_and_can_be_cropped(tmp_path):
    both = np.concatenate([scenery(1, 12, (64, 96)), FRAMES], axis=2)
    with pytest.raises(BadInput, match=r"side by side.*--crop"):
        pair_of(tmp_path, FRAMES, both).generation.validate()
    clip = pair_of(tmp_path, FRAMES, both, protocol=Protocol(crop=(0.5, 0, 0.5, 1))).generation
    clip.validate()
    assert error(np.stack(list(clip.frames())), FRAMES) == 0


def test_a_real_side_by_side_file_is_refused(real_data, tmp_path):
    with pytest.raises(BadInput, match="side by side"):
        pair_of(
            tmp_path, scenery(size=(64, 64)), real_data / "side-by-side/oxe-bridge-8.gif"
        ).generation.validate()
