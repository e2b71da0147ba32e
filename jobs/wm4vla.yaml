# The whole WM4VLA protocol, with the motion metric and three diagnostics.
benchmark: s3://wmscore-000000000000/wm4vla
generations: s3://wmscore-000000000000/generations
out: s3://wmscore-000000000000/scores/wm4vla
store: s3://wmscore-000000000000/records
metrics: [motion, psnr, ssim, lpips, tlpips, fvd, fid, latent_l2, drift, jitter, quality]
device: cuda
workers: 8
