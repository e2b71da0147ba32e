"""Pictures, animations and tensors are read as what they show, and a spoiled file fails."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from safetensors.torch import save_file

from tests.support.clips import ffmpeg, noisy, pair_of, read, save, scenery
from tests.support.sweeps import animation, column, encode, pictures, psnr, score
from wmscore.errors import BadInput
from wmscore.inputs.animations import repeats_of
from wmscore.inputs.decoding import decode
from wmscore.inputs.sources import source_at
from wmscore.scorers.checks import CHECKS

FRAMES = scenery(length=12, size=(32, 48))
# With few enough colours for a GIF.
POSTERS = FRAMES // 52 * 51


def same(found, expected, levels=0):
    assert found.shape == expected.shape and np.abs(found.astype(int) - expected).mean() <= levels


@pytest.mark.parametrize(
    "name",
    [
        lambda i: f"{round(i * 0.05, 2)}.png",
        lambda i: f"t={i / 2:g}.png",
        lambda i: f"cam0.{i}.png",
        lambda i: f"{i - 2}.png",
        lambda i: f"ep3_frame{5 * i}_cam1.png",
        lambda i: f"{round(i * 100 / 3)}ms.png",
        lambda i: f"{i}_t{i / 30:.3f}.png",
        lambda i: f"{i:04}_{'abcdefghijkl'[11 - i]}x{i * 7 % 5}.png",
        *(f"{{}}.{suffix}".format for suffix in ("bmp", "tiff", "ppm", "tga", "webp")),
    ],
)
def test_a_series_of_pictures_is_read_in_numeric_order(tmp_path, name):
    pictures(tmp_path, FRAMES, name, lossless=True)
    pictures(tmp_path, FRAMES[:1], lambda _: "grid.png")
    same(read(tmp_path), FRAMES)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["gt_{:03}.png", "pred_{:03}.png"], r"mixes the pictures gt_\*.png and pred_\*.png.*/pred_\*.png"),
        (["{:03}_real_B.png", "{:03}_fake_B.png"], r"mixes.*/\*_fake_B.png"),
        (["{:03}.png", "{:03}.jpg"], "mixes"),
        (["{:03}_cam0.png", "{:03}_cam1.png"], "not one numbered series"),
        (["0_{}.png", "1_{}.png"], "not one numbered series"),
        (["{}.png", "{:03}.png"], "not one numbered series"),
    ],
)
def test_two_series_in_a_folder_fail(tmp_path, names, cause):
    for name in names:
        pictures(tmp_path, FRAMES, name.format)
    with pytest.raises(BadInput, match=cause):
        read(tmp_path)


def test_the_truths_frames_do_not_stand_in_for_a_generation(tmp_path):
    save(tmp_path / "ref/clip.npy", FRAMES)
    save(pictures(tmp_path / "runs/model/clip", FRAMES, "gt_{}.jpg".format) / "pred.mp4", FRAMES)
    results = score(tmp_path)
    assert "named like the truth" in column(results, "reason")["model", "clip"]
    assert any("model/clip/pred.mp4 was left out" in warning for warning in results.run["warnings"])


def test_a_layout_chooses_one_series_for_each_side(tmp_path):
    pictures(tmp_path / "runs/model/clip", FRAMES, "gt_{}.png".format)
    pictures(tmp_path / "runs/model/clip", noisy(FRAMES, 5), "pred_{}.png".format)
    layouts = {"layout": "{id}/pred_*.png", "reference_layout": "{id}/gt_*.png"}
    results = score(tmp_path, benchmark=tmp_path / "runs/model", **layouts)
    assert column(results) == {("model", "clip"): pytest.approx(psnr(FRAMES, noisy(FRAMES, 5)))}


@pytest.mark.parametrize("missing", [1, 5, 10])
def test_a_gap_fails(tmp_path, missing):
    (pictures(tmp_path, FRAMES) / f"{missing:05}.png").unlink()
    with pytest.raises(BadInput, match=f"gap between {missing - 1:05}.png and {missing + 1:05}.png"):
        read(tmp_path)


def test_frames_are_scored_beside_their_preview(tmp_path):
    for folder, frames in (("ref", FRAMES), ("runs/model", noisy(FRAMES, 5))):
        animation(pictures(tmp_path / folder / "clip", frames) / "preview.gif", frames[::2])
    assert column(score(tmp_path)) == {("model", "clip"): pytest.approx(psnr(FRAMES, noisy(FRAMES, 5)))}


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
@pytest.mark.parametrize("duration", [100, 125, 1000 / 15, 250])
def test_merged_frames_are_restored(tmp_path, suffix, duration):
    frames = POSTERS[[0] * 6 + [1, 2, 3, 3, 4, 5] + [6] * 9]
    path = animation(
        tmp_path / f"a.{suffix}", frames, duration if suffix == "gif" else int(duration), lossless=True
    )
    assert Image.open(path).n_frames == 7
    same(read(path), frames)


@given(st.integers(2, 50), st.integers(2, 40))
def test_a_steady_rate_that_ticks_round_is_left_alone(rate, count):
    times = [10 * round(100 * number / rate) for number in range(count + 1)]
    assert repeats_of(np.diff(times).tolist())[0] == [1] * count


def test_animations_are_clips_and_not_a_folders_frames(tmp_path):
    for number in (1, 2):
        save(tmp_path / f"ref/clip{number}.npy", FRAMES[number:])
        for suffix in ("webp", "png"):
            animation(
                tmp_path / f"runs/{suffix}/clip{number}.{suffix}", noisy(FRAMES, 5)[number:], lossless=True
            )
    results = score(tmp_path)
    expected = [psnr(FRAMES[number:], noisy(FRAMES, 5)[number:]) for number in (1, 2)]
    assert list(column(results).values()) == pytest.approx(2 * expected)


@pytest.mark.parametrize(
    ("name", "options", "codec"),
    [
        ("a.webp", {"lossless": True}, "lossless"),
        ("a.webp", {"quality": 80}, "webp"),
        ("a.png", {}, "lossless"),
    ],
)
def test_an_animations_codec_is_known(tmp_path, name, options, codec):
    notes = CHECKS.score(pair_of(tmp_path, FRAMES, animation(tmp_path / name, FRAMES, **options))).notes
    assert (notes["codec"], "bits_per_pixel" in notes) == (codec, codec != "lossless")


@pytest.mark.parametrize(
    ("name", "container"),
    [
        ("a.mkv", {}),
        ("live.mkv", {"live": "1"}),
        ("a.webm", {}),
        ("a.avi", {}),
        ("fragments.mp4", {"movflags": "frag_every_frame+empty_moov"}),
        ("fast.mp4", {"movflags": "faststart"}),
        ("a.gif", None),
        ("a.webp", None),
        ("a.png", None),
    ],
)
def test_a_truncated_file_fails_wherever_it_was_cut(tmp_path, name, container):
    path = tmp_path / name
    if container is None:
        animation(path, FRAMES)
    else:
        codec = ("libvpx-vp9", {"lossless": "1", "cpu-used": "8"}) if name.endswith("webm") else ()
        encode(path, FRAMES, *codec, container=container)
    content = path.read_bytes()
    assert len(read(path)) == len(FRAMES)
    for share in (0.31, 0.5, 0.67, 0.9):
        path.write_bytes(content[: int(share * len(content))])
        with pytest.raises(BadInput, match="truncated"):
            read(path)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "webp"])
def test_a_truncated_picture_fails(tmp_path, suffix):
    last = pictures(tmp_path, FRAMES, f"{{}}.{suffix}".format, quality=95) / f"11.{suffix}"
    last.write_bytes(last.read_bytes()[: last.stat().st_size * 3 // 4])
    with pytest.raises(BadInput, match=f"11.{suffix}"):
        read(tmp_path)


@pytest.mark.parametrize("suffix", ["jpg", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    pictures(tmp_path, FRAMES[:2], f"{{}}.{suffix}".format, quality=100, subsampling=0, exif=exif)
    shown = [ImageOps.exif_transpose(Image.open(tmp_path / f"{i}.{suffix}")) for i in range(2)]
    same(read(tmp_path), np.stack(shown), 1)


@pytest.mark.parametrize("matrix", [(-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, 1, 0), (0, -1, -1, 0)])
def test_a_mirror_tag_is_applied_as_ffmpeg_applies_it(tmp_path, matrix):
    content = bytearray(encode(tmp_path / "a.mp4", FRAMES).read_bytes())
    start, (a, b, c, d) = content.index(b"tkhd") + 44, (value << 16 for value in matrix)
    content[start : start + 20] = struct.pack(">5i", a, b, 0, c, d)
    (tmp_path / "a.mp4").write_bytes(content)
    ffmpeg("-i", tmp_path / "a.mp4", "-c:v", "libx264rgb", "-qp", 0, tmp_path / "shown.mp4")
    same(read(tmp_path / "a.mp4"), read(tmp_path / "shown.mp4"))


def test_pixels_that_are_not_square(tmp_path):
    smooth = FRAMES.repeat(2, axis=2)
    path = encode(tmp_path / "a.mp4", FRAMES, sample_aspect_ratio=Fraction(2))
    for real, generated in ((smooth, path), (path, smooth), (FRAMES, path)):
        pair = pair_of(tmp_path, real, generated)
        pair.generation.validate()
        same(*(np.stack(list(clip.frames())) for clip in (pair.truth, pair.generation)), 4)
    assert pair.generation.header[:2] == smooth.shape[1:3]


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2), (3, 0, 1, 2)])
@pytest.mark.parametrize("length", [4, 12])
def test_tensor_layouts_in_every_format(tmp_path, axes, length):
    frames = FRAMES[:length]
    tensor = torch.from_numpy(FRAMES)[:length].permute(axes)
    for each in (tensor, tensor[None]):
        save(tmp_path / "a.npy", each.numpy())
        save(tmp_path / "b.npy", each.contiguous().numpy())
        torch.save(each, tmp_path / "a.pt")
        torch.save({"step": 3, "actions": torch.zeros(9, 7), "video": each.contiguous()}, tmp_path / "b.pt")
        save_file({"actions": torch.zeros(9, 7), "video": each.contiguous()}, tmp_path / "a.safetensors")
        for path in tmp_path.iterdir():
            same(read(path), frames)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_float_tensors_and_slices_of_larger_ones(tmp_path, dtype):
    tensor = (torch.from_numpy(FRAMES) / 127.5 - 1).to(dtype)[2::2]
    expected = ((tensor.float() + 1) * 127.5).round().numpy()
    torch.save(tensor, tmp_path / "a.pt")
    save_file({"x": tensor.contiguous()}, tmp_path / "a.safetensors")
    for path in tmp_path.iterdir():
        same(read(path, array_range=(-1, 1)), expected, 0.01)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((3, 3, 16, 16), "either of the first axes"), ((2, 5, 16, 16, 3), "each clip of a batch")],
)
def test_an_ambiguous_tensor_fails(tmp_path, shape, cause):
    with pytest.raises(BadInput, match=cause):
        read(save(tmp_path / "a.npy", np.zeros(shape, np.uint8)))


def test_a_torch_file_runs_no_code(tmp_path):
    class Hostile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    torch.save({"video": torch.from_numpy(FRAMES), "extra": Hostile()}, tmp_path / "a.pt")
    same(read(tmp_path / "a.pt"), FRAMES)
    assert not (tmp_path / "made").exists()


def test_named_arrays_of_one_file_are_both_sides(tmp_path):
    (tmp_path / "runs").mkdir()
    np.savez(tmp_path / "runs/clip.npz", gt=FRAMES, pred=noisy(FRAMES, 5))
    with pytest.raises(BadInput, match="--array-name"):
        next(decode(source_at(str(tmp_path / "runs/clip.npz"))))
    results = score(tmp_path, benchmark=tmp_path / "runs", array_name="pred", reference_array_name="gt")
    assert column(results) == {("runs", "clip"): pytest.approx(psnr(FRAMES, noisy(FRAMES, 5)))}


def tagged(path, matrix, *tags):
    """In that matrix, and with these tags."""
    source = encode(path.with_suffix(".rgb.mp4"), FRAMES)
    ffmpeg(
        "-i", source, "-vf", f"scale=out_color_matrix={matrix}", "-pix_fmt", "yuv444p", "-qp", 0, *tags, path
    )
    return path


def test_colour_tags_that_differ_are_named(tmp_path):
    real = tagged(tmp_path / "real.mp4", "bt709", "-colorspace", "bt709")
    with av.open(str(real)) as container:
        assert next(container.decode(video=0)).colorspace == 1

    def notes(*arguments):
        found = CHECKS.score(pair_of(tmp_path, real, tagged(tmp_path / "other.mp4", *arguments))).notes
        return {name: text for name, text in found.items() if "colour" in name}

    assert "it is untagged, and its reference BT.709" in notes("bt709", "-colorspace", "unknown")["colours"]
    # This one is read rightly, so it is noted and not flagged.
    assert list(notes("bt601", "-colorspace", "unknown")) == ["colour_tags"]
    assert notes("bt709", "-colorspace", "bt709") == {}
    assert "HDR (HLG)" in notes("bt709", "-colorspace", "bt709", "-color_trc", "arib-std-b67")["colours"]
