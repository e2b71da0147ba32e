"""The dino metric. Tests of plumbing use a tiny encoder with seeded weights; those of meaning use DINOv2."""

import io
import json
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from PIL import Image

import wmscore
from tests.rollouts.support import rows_of
from tests.support.clips import read
from tests.support.commands import exit_code
from wmscore import metrics, storage
from wmscore.errors import Refused
from wmscore.inputs.sample import Sample
from wmscore.inputs.sources import Source, source_at
from wmscore.inputs.video import Clip, Frozen
from wmscore.networks import weights as weight_files
from wmscore.protocol import Protocol
from wmscore.results.model import where
from wmscore.schema import Null
from wmscore.scorers import consistency, dino, robot_state
from wmscore.scorers.pair import Pair
from wmscore.storage import File

FRAMES = 31


def meta_bytes(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def meta_file(content=None, **arrays):
    return File("/episode_meta.npz", 0, "", 0, content or meta_bytes(**arrays))


def poses(positions):
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :3, 3] = positions
    return matrices


CIRCLE = np.exp(0.5j * np.arange(FRAMES))
PATH = np.column_stack([CIRCLE.real, CIRCLE.imag, np.full(FRAMES, 0.3)])
SEEN = PATH[:, :2] @ np.random.default_rng(0).normal(size=(2, 50))
NOISE = np.random.default_rng(1).normal(size=(FRAMES, 200))


@pytest.mark.parametrize(
    "state", [{"ee_pose": poses(PATH)}, {"ee_pose_left": poses(0 * PATH), "ee_pose_right": poses(PATH)}]
)
def test_the_probe_reads_where_the_generated_arm_is(state):
    scores = robot_state.state_scores(meta_file(**state), SEEN, SEEN / 2, context=1)
    spread = np.square(PATH[1:] - PATH[1:].mean(0)).sum()
    assert scores == pytest.approx({"state_r2_real": 1, "state_r2": 1 - 30 / 4 / spread}, abs=1e-3)


def test_the_probe_is_not_scored_on_frames_that_it_was_fitted_on():
    # There are more features than frames, so a fit to all frames would be perfect.
    meta = meta_file(ee_pose=poses(PATH))
    scores = robot_state.state_scores(meta, NOISE, NOISE, context=1)
    assert scores["state_r2_real"] < 0.2
    assert scores["state_r2"] == Null("the probe scores under 0.5 even on the real frames")


@pytest.mark.parametrize(
    ("meta", "frames", "reason"),
    [
        (meta_file(ee_pose=poses(PATH)), 25, "needs 25 frames"),
        (meta_file(ee_pose=poses(0 * PATH)), FRAMES, "does not change"),
        (meta_file(ee_pose=poses(PATH[:9])), FRAMES, "each of the 31 frames"),
        (meta_file(ee_pose=poses(PATH * np.nan)), FRAMES, "finite"),
        (meta_file(ee_pose=PATH), FRAMES, "(T, 4, 4)"),
        (meta_file(b"PK\x03\x04 cut short"), FRAMES, "cannot read"),
    ],
)
def test_a_state_that_cannot_be_probed_is_null(meta, frames, reason):
    assert reason in robot_state.state_scores(meta, SEEN[:frames], SEEN[:frames], 1)["state_r2"].reason


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    from transformers import Dinov2WithRegistersConfig, Dinov2WithRegistersModel

    torch.manual_seed(0)
    config = Dinov2WithRegistersConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, patch_size=2, image_size=32
    )
    folder = tmp_path_factory.mktemp("tiny-dino")
    model = Dinov2WithRegistersModel(config).eval()
    model.save_pretrained(folder)
    return str(folder), model


def test_features_are_those_of_the_stock_model_on_pillows_resize(tiny):
    folder, model = tiny
    frames = np.random.default_rng(0).integers(256, size=(2, 60, 70, 3), dtype=np.uint8)
    planes = map(Image.fromarray, np.moveaxis(frames, 3, 1).reshape(6, 60, 70).astype(np.float32))
    small = np.stack([plane.resize((32, 24), Image.Resampling.BICUBIC) for plane in planes]).clip(0, 255)
    small = np.moveaxis(small.reshape(2, 3, 24, 32), 1, 3)
    pixels = torch.tensor((small / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).permute(0, 3, 1, 2)
    with torch.no_grad():
        stock = model(pixels.float())
    patches = stock.last_hidden_state[:, 1 + model.config.num_register_tokens :].mT.unflatten(2, (12, 16))
    classes, cells = weight_files.resolve(dino.network(folder), None).load().encode(frames)
    np.testing.assert_allclose(classes, stock.pooler_output, atol=1e-4)
    np.testing.assert_allclose(cells, torch.nn.AvgPool2d(4)(patches).movedim(1, 3).flatten(1), atol=1e-4)


def spot(path):
    """A bright spot that follows the path."""
    y, x = np.mgrid[-1.5:1.5:48j, -2:2:64j]
    light = np.exp(-np.square(x - path[:, :1, None]) - np.square(y - path[:, 1:2, None]))
    return (255 * light[..., None].repeat(3, 3)).astype(np.uint8)


def write_video(path, frames):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=10, width=64, height=48, options={"crf": "1"})
        for frame in (*map(av.VideoFrame.from_ndarray, frames), None):
            container.mux(stream.encode(frame))


def test_a_sweep_has_all_columns_and_ranks_a_late_generation_last(tmp_path, tiny):
    paths = {"one": PATH, "two": PATH[::-1] / 2}
    lags = {"prompt": 0.2, "late": 1.0}
    for episode, path in paths.items():
        folder = f"{tmp_path}/benchmark/droid/{episode}/0"
        storage.write(f"{folder}/episode_meta.npz", meta_bytes(ee_pose=poses(path)))
        write_video(f"{folder}/rgb.mp4", spot(path))
        for name, lag in lags.items():
            behind = path + lag * (np.vstack([path[:1], path[:-1]]) - path)
            write_video(f"{tmp_path}/runs/{name}/droid/{episode}/0/gen.mp4", spot(behind))
    results = wmscore.score(
        benchmark=tmp_path / "benchmark",
        generations=tmp_path / "runs",
        out=tmp_path / "out",
        metrics="dino",
        dino_model=tiny[0],
        protocol="native",
        workers=1,
    )
    rows = where(results.summary, level="overall").to_pylist()
    value = {(row["metric"], row["checkpoint"]): row["value"] for row in rows}
    signs = {"dino_similarity": 1, "rollout_error": -1, "state_r2": 1}
    for column, sign in signs.items():
        prompt, late, frozen = (sign * value[column, name] for name in ("prompt", "late", "(frozen)"))
        assert prompt > late > frozen, column
    # A late clip has the right frames, and a distance between sets does not see their order.
    assert value["fd_dino", "late"] < value["fd_dino", "(frozen)"]

    encoder = weight_files.resolve(dino.network(tiny[0]), None).load()

    def encoded(template):
        clips = (Clip(source_at(f"{tmp_path}/{template.format(episode)}"), Protocol()) for episode in paths)
        return encoder.encode(np.concatenate([next(clip.chunks(FRAMES))[1:] for clip in clips]))

    (real, real_cells), (late, late_cells) = map(
        encoded, ("benchmark/droid/{}/0/rgb.mp4", "runs/late/droid/{}/0/gen.mp4")
    )
    cosines = torch.cosine_similarity(torch.tensor(real).double(), torch.tensor(late).double())
    assert 1 - value["dino_similarity", "late"] == pytest.approx(1 - cosines.mean().item(), rel=1e-3)
    assert value["rollout_error", "late"] == pytest.approx(np.abs(real_cells - late_cells).mean(), rel=1e-4)
    assert value["fd_dino", "late"] == pytest.approx(metrics.frechet_distance(late, real), rel=1e-2)
    assert value["rankme", "(reference)"] == pytest.approx(metrics.rankme(real), rel=1e-4)


def test_without_a_reference_frames_are_compared_with_the_last_given_and_the_one_before(tmp_path, tiny):
    write_video(f"{tmp_path}/a.mp4", spot(PATH[:8]))
    flags = ["--metrics", "dino", "--dino-model", tiny[0], "--context", 3, "--output", tmp_path]
    assert exit_code("analyze", tmp_path / "a.mp4", *flags) == 0
    (row,) = rows_of(tmp_path / "metrics.csv")
    encoder = weight_files.resolve(dino.network(tiny[0]), None).load()
    classes = torch.tensor(encoder.encode(read(tmp_path / "a.mp4"))[0]).double()
    first, previous = (
        1 - torch.cosine_similarity(classes[3:], x).mean().item() for x in (classes[2:3], classes[2:-1])
    )
    found = [1 - float(row[name]) for name in ("dino_first", "dino_previous", "subject_consistency")]
    assert found == pytest.approx([first, previous, (first + previous) / 2], rel=1e-2)

    (tmp_path / "manifest.json").write_text('[{"id": "a"}]')
    places = {
        "benchmark": tmp_path / "manifest.json",
        "checkpoint": {"one": tmp_path},
        "out": tmp_path / "out",
    }
    swept = wmscore.score(**places, metrics="consistency", dino_model=tiny[0], context=3).scalars("one")
    assert 1 - swept["dino_first"] == pytest.approx(found[0], rel=1e-2)


@pytest.fixture(scope="module")
def encoder():
    try:
        return weight_files.resolve(dino.network(), None).load()
    except Refused as error:
        pytest.skip(str(error))


def test_dinov2_sees_a_scene_turn_into_another(real_data, encoder):
    park, village = (
        read(real_data / f"rollouts/{name}.mp4")[:60:12] for name in ("hy-worldplay", "hunyuan-game-craft")
    )
    shares = np.linspace(0, 1, 5)[:, None, None, None]

    def scores(frames):
        clip = Clip(Source.in_memory("clip", frames.astype(np.uint8)), Protocol())
        return consistency.score(Pair(sample=None, generation=clip, networks={"dino": encoder})).scores

    kept, turned = scores(park), scores(park * (1 - shares) + village * shares)
    assert kept["dino_first"] > 0.8 > 0.6 > turned["dino_first"]
    assert kept["subject_consistency"] > turned["subject_consistency"] + 0.2


@pytest.mark.slow
def test_dinov2_finds_a_real_arm_and_misses_it_in_a_late_or_frozen_copy(real_data, encoder):
    episode = real_data / "droid" / "train-0"
    states = np.array(json.loads((episode / "annotation.json").read_text())["states"])
    sample = Sample(id="arm", episode="arm", meta=meta_file(ee_pose=poses(states[:, :3])))
    reference = Clip(source_at(str(episode / "0.mp4")), Protocol(window=49))
    pair = Pair(sample=sample, generation=Frozen(reference), reference=reference, networks={"dino": encoder})
    frozen = dino.score(pair).scores
    cells = np.concatenate([encoder.encode(frames)[1] for frames in reference.chunks(8)])
    late = robot_state.state_scores(sample.meta, cells, cells[np.maximum(np.arange(49) - 5, 0)], 1)
    assert frozen["state_r2_real"] > 0.8 > late["state_r2"] > 0 > frozen["state_r2"]
