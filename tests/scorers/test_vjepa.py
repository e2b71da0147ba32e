import numpy as np
import pytest
import torch
import transformers
from sklearn.metrics.pairwise import polynomial_kernel

import wmscore
from tests.support.clips import noisy, save, scenery
from tests.support.sweeps import column, score
from wmscore.engine import job
from wmscore.scorers.vjepa import seen_frames

needs_the_model = pytest.mark.skipif(
    not hasattr(transformers, "VJEPA2Model"), reason="this transformers has no V-JEPA 2"
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Tiny and seeded. Its weights are large enough for a frame's place to matter."""
    sizes = {"hidden_size": 24, "num_attention_heads": 2, "num_hidden_layers": 1}
    sizes |= {f"pred_{name}": size for name, size in sizes.items()}
    torch.manual_seed(0)
    config = transformers.VJEPA2Config(crop_size=32, initializer_range=0.3, **sizes)
    transformers.VJEPA2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("vjepa"))
    return str(folder)


def by_transformers(model, frames):
    video = torch.tensor(frames).permute(0, 3, 1, 2)
    pixels = transformers.VJEPA2VideoProcessor(crop_size=32)(video, return_tensors="pt")
    with torch.inference_mode():
        tokens = transformers.AutoModel.from_pretrained(model).get_vision_features(**pixels)
    return tokens.mean(1)[0].double().numpy()


@needs_the_model
def test_it_equals_transformers_with_pairs_and_with_a_real_set(model, tmp_path):
    real = [scenery(i, 9, size) for i, size in enumerate([(48, 64), (51, 40), (20, 32)])]
    generated = [noisy(clip, 40)[::-1].copy() for clip in real]
    for i, pair in enumerate(zip(real, generated, strict=True)):
        save(tmp_path / f"ref/{i}.npy", pair[0]), save(tmp_path / f"runs/a/{i}.npy", pair[1])
    x, y = (np.array([by_transformers(model, clip[1:]) for clip in side]) for side in (generated, real))
    xx, yy, xy = (polynomial_kernel(*sides, degree=2, coef0=0) for sides in ((x, x), (y, y), (x, y)))
    apart = ~np.eye(3, dtype=bool)

    paired = score(tmp_path, metrics="vjepa", vjepa_model=model)
    cosines = (x * y).sum(1) / np.linalg.norm(x, axis=1) / np.linalg.norm(y, axis=1)
    assert list(column(paired, "vjepa_similarity").values()) == pytest.approx(cosines, abs=1e-5)
    assert paired.scalars()["vjepa_distance"] == pytest.approx((xx + yy - 2 * xy)[apart].mean(), abs=1e-5)

    unpaired = score(tmp_path, metrics="vjepa", vjepa_model=model, benchmark=None, real_set=tmp_path / "ref")
    assert unpaired.scalars() == pytest.approx(
        {"vjepa_distance": (xx + yy)[apart].mean() - 2 * xy.mean()}, abs=1e-5
    )


@needs_the_model
def test_one_frame_is_too_short(model):
    evaluator = wmscore.Evaluator("vjepa", vjepa_model=model, context=0)
    evaluator.update(noisy(scenery(length=1), 9), scenery(length=1))
    assert "V-JEPA needs 2 frames" in evaluator.compute().samples["nulls"][0].as_py()


def test_the_frames_are_evenly_spaced_and_end_with_the_last():
    assert list(seen_frames(49, 64, 2)) == list(range(1, 49))
    assert list(seen_frames(16, 8, 2)) == list(range(1, 16, 2))
    for length in range(2, 300):
        seen = seen_frames(length, 4, 2)
        assert len(seen) in (2, 4) and seen[0] >= 0 and seen[-1] == length - 1


def test_an_old_transformers_is_named_before_any_download(monkeypatch):
    monkeypatch.setattr(job, "version", lambda package: "4.9.1")
    with pytest.raises(wmscore.Refused, match=r"vjepa cannot run: it needs transformers 4\.53 or later"):
        wmscore.Evaluator("vjepa")
