# iVideoGPT's train_gpt.py stacks the truth, the prediction and their difference. Its predict.py puts the
# truth on the left.
layout:
  - "val-samples-{checkpoint}-{id}.gif"
  - "pred-samples-{seed}.gif"
tiles:
  - "real/gen/-"
  - "real,gen"
context: 2
# As ivideogpt/utils/video_metric.py. Its PSNR adds 1e-8 to the error, which makes 80 dB the most.
count_context: true
lpips_net: vgg
psnr_cap: 80
seeds: best
fvd_covariance: population
