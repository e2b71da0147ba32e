"""Every metric that a sweep can be asked for."""

from wmscore.scorers import clip, dino, drift, fid, fvd, jitter, latent_l2, lpips, memory, psnr, quality, ssim

WM4VLA = (psnr.METRIC, ssim.METRIC, lpips.LPIPS, lpips.TLPIPS, fvd.METRIC, fid.METRIC, latent_l2.METRIC)
DIAGNOSTICS = (drift.METRIC, jitter.METRIC, memory.METRIC, quality.METRIC)

METRICS = {metric.name: metric for metric in (*WM4VLA, *DIAGNOSTICS, clip.METRIC, dino.METRIC)}
