"""The clip metric, on a tiny CLIP with seeded weights."""

from string import ascii_lowercase

import numpy as np
import pytest
import torch

from tests.rollouts.support import rows_of
from tests.support.clips import read
from tests.support.commands import exit_code

PROMPT = "a painted room"


def analyzed(video, out, *flags):
    assert exit_code("analyze", video, "--output", out, *flags) == 0
    return rows_of(out / "metrics.csv")[0]


def test_the_cosines_are_those_of_the_stock_model(tiny_clip, forward, tmp_path):
    from torchvision.transforms.v2 import functional
    from transformers import CLIPModel, CLIPProcessor

    folder, model, processor = (
        tiny_clip,
        CLIPModel.from_pretrained(tiny_clip),
        CLIPProcessor.from_pretrained(tiny_clip),
    )
    # Older releases of transformers would resize with Pillow, and later ones do it so.
    frames = torch.from_numpy(read(forward)).permute(0, 3, 1, 2)
    small = functional.resize(frames, [32], functional.InterpolationMode.BICUBIC)
    inputs = processor(text=PROMPT, images=list(small), return_tensors="pt")
    with torch.no_grad():
        cosines = (model(**inputs).logits_per_text[0, 1:] / model.logit_scale.exp()).numpy()
    assert np.ptp(cosines) > 1e-3

    row = analyzed(forward, tmp_path, "--metrics", "clip", "--prompt", PROMPT, "--clip-model", folder)
    per_frame = [float(each["clip_mean"]) for each in rows_of(tmp_path / "per_frame.csv")[1:]]
    np.testing.assert_allclose(per_frame, cosines, atol=1e-5)
    assert float(row["clip_mean"]) == pytest.approx(cosines.mean(), abs=1e-5)
    assert float(row["clip_slope"]) == pytest.approx(np.polyfit(range(16), cosines, 1)[0], abs=1e-6)
    assert (tmp_path / "prompt_alignment.png").exists()


def test_a_long_prompt_is_cut_and_says_so(tiny_clip, forward, tmp_path):
    flags = ["--metrics", "clip", "--clip-model", tiny_clip, "--prompt"]
    long, longer = (analyzed(forward, tmp_path, *flags, ascii_lowercase * n) for n in (2, 3))
    assert "was cut" in long["notes"]
    assert long["clip_mean"] == longer["clip_mean"]


def test_without_the_model_the_rest_stands_unless_clip_was_named(forward, tmp_path, capsys):
    flags = ["--prompt", PROMPT, "--clip-model", tmp_path / "absent"]
    row = analyzed(forward, tmp_path, *flags)
    assert row["clip_mean"] == ""
    assert "clip_mean clip_slope: clip needs weights" in row["nulls"]
    assert float(row["motion_px"]) > 0
    assert exit_code("analyze", forward, "--metrics", "clip", "--output", tmp_path, *flags) == 2
    assert "there is no model in" in capsys.readouterr().err
