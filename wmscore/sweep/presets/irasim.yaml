# IRASim's short clips, against its data sets' whole episodes or its clips of the truth.
layout:
  - "*_sample_videos/{episode}_{camera}_{start}.mp4"
  - "{episode}_{camera}_{start}.mp4"
reference_layout:
  - "test/{episode}/rgb.mp4"
  - "{episode}/rgb.mp4"
  - "{episode}_{camera}_{start}.mp4"
# It writes 4 frames a second, whatever the data set's rate.
ignore_fps: true
# As evaluate/compute_psnr_ssim.py, and evaluate_short_script.py with StyleGAN-V's FVD.
channels: gray
ssim_window: uniform
fid_context: false
fvd_context: false
fvd_covariance: population
