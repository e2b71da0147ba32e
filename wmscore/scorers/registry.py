"""Every metric that a sweep can be asked for."""

from wmscore.scorers import dino, fid, fvd, latent_l2, lpips, psnr, ssim

WM4VLA = (psnr.METRIC, ssim.METRIC, lpips.LPIPS, lpips.TLPIPS, fvd.METRIC, fid.METRIC, latent_l2.METRIC)
DIAGNOSTICS = ()

METRICS = {metric.name: metric for metric in (*WM4VLA, *DIAGNOSTICS, dino.METRIC)}
