# The whole WM4VLA protocol. The last three metrics run on a GPU node's idle cores.
benchmark: s3://wmscore-000000000000/wm4vla
generations: s3://wmscore-000000000000/generations
out: s3://wmscore-000000000000/scores/wm4vla
store: s3://wmscore-000000000000/records
metrics: [psnr, ssim, lpips, tlpips, fvd, fid, latent_l2, drift, jitter, quality]
device: cuda
workers: 8
