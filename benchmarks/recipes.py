"""Other papers' evaluation recipes, written out with the stock libraries: the presets' oracle.

Each takes real and generated clips as RGB uint8 of (T, H, W, 3), and returns its figures by wmscore's names.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from benchmarks import reference as stock

Clips = Sequence[np.ndarray]

_gaussian_ssim = partial(
    structural_similarity, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
)


def centred(clip: np.ndarray) -> torch.Tensor:
    return torch.tensor(np.ascontiguousarray(clip)).permute(0, 3, 1, 2).contiguous() / 127.5 - 1


def over_frames(measure: Callable[..., float], real: np.ndarray, generated: np.ndarray) -> float:
    return float(np.mean([measure(*pair) for pair in zip(real, generated, strict=True)]))


@torch.inference_mode()
def lpips_of(name: str, weights: Path, real: np.ndarray, generated: np.ndarray) -> float:
    batches = (centred(clip).split(stock.BATCH) for clip in (real, generated))
    return torch.cat(list(map(stock.network(name, weights, "cpu"), *batches))).mean().item()


def _square_of_128(video: torch.Tensor) -> torch.Tensor:
    height, width = (math.ceil(side * 128 / min(video.shape[2:])) for side in video.shape[2:])
    top, left = (height - 128) // 2, (width - 128) // 2
    return F.interpolate(video, (height, width), mode="bilinear")[..., top : top + 128, left : left + 128]


@torch.inference_mode()
def logits_of(weights: Path, clips: Clips, epsilon: float = 1e-3, small: bool = False) -> np.ndarray:
    videos = (_square_of_128(centred(clip)) if small else centred(clip) for clip in clips)
    inputs = (F.interpolate(video, (224, 224), mode="bilinear").transpose(0, 1)[None] for video in videos)
    return torch.cat([stock.network("i3d", weights, "cpu")(x, epsilon=epsilon) for x in inputs]).numpy()


def fvd_of(weights: Path, real: Clips, generated: Clips, ddof: int, **network: float) -> float:
    return stock.frechet_distance(*(logits_of(weights, side, **network) for side in (generated, real)), ddof)


def ivideogpt(weights: Path, pairs: Sequence[Sequence[Clips]]) -> dict[str, float]:
    """From each sample's (truth, prediction) of each seed. Every frame counts, and each score's best seed."""

    def psnr(a: np.ndarray, b: np.ndarray) -> float:
        return 10 * np.log10(1 / (np.square(a / 255 - b / 255).mean() + 1e-8))

    def best(pick: Callable[..., float], measure: Callable[..., float]) -> float:
        return float(np.mean([pick(measure(*pair) for pair in seeds) for seeds in pairs]))

    real, generated = [seeds[0][0] for seeds in pairs], [pair[1] for seeds in pairs for pair in seeds]
    return {
        "psnr": best(max, partial(over_frames, psnr)),
        "ssim": best(max, partial(over_frames, _gaussian_ssim)),
        "lpips": best(min, partial(lpips_of, "lpips_vgg", weights)),
        "fvd": fvd_of(weights, real, generated, ddof=0),
    }


def irasim(weights: Path, real: Clips, generated: Clips) -> dict[str, float]:
    """Without the first frame, and in gray for PSNR and SSIM."""
    real, generated = ([clip[1:] for clip in side] for side in (real, generated))
    gray = [
        [[cv2.cvtColor(f, cv2.COLOR_RGB2GRAY) for f in clip] for clip in side] for side in (real, generated)
    ]
    return {
        "psnr": np.mean(list(map(partial(over_frames, peak_signal_noise_ratio), *gray))),
        "ssim": np.mean(list(map(partial(over_frames, structural_similarity), *gray))),
        "fvd": fvd_of(weights, real, generated, ddof=0),
    }


def stylegan_v(weights: Path, real: Clips, generated: Clips) -> dict[str, float]:
    return {"fvd": fvd_of(weights, *([clip[:16] for clip in side] for side in (real, generated)), ddof=0)}


def cami2v(weights: Path, real: Clips, generated: Clips, method: str = "videogpt") -> dict[str, float]:
    network = {"epsilon": 1e-5} if method == "videogpt" else {"small": True}
    return {"fvd": fvd_of(weights, real, generated, ddof=1, **network)}


def defaults(weights: Path, real: Clips, generated: Clips) -> dict[str, float]:
    """For the repositories that publish no evaluation code."""
    predicted = [[clip[1:] for clip in side] for side in (real, generated)]
    return {
        "psnr": np.mean(list(map(partial(over_frames, peak_signal_noise_ratio), *predicted))),
        "ssim": np.mean(list(map(partial(over_frames, _gaussian_ssim), *predicted))),
        "lpips": np.mean(list(map(partial(lpips_of, "lpips", weights), *predicted))),
        "fvd": fvd_of(weights, real, generated, ddof=1),
    }
