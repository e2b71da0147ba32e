# A first look without a GPU.
benchmark: s3://wmscore-000000000000/wm4vla
generations: s3://wmscore-000000000000/generations
out: s3://wmscore-000000000000/scores/quick
store: s3://wmscore-000000000000/records
metrics: [motion, psnr, ssim, lpips, tlpips]
samples: droid/*
device: cpu
