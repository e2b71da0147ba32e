# StyleGAN-V's fvd2048_16f, from src/metrics/frechet_video_distance.py. Give it --real-set.
metrics: fvd
window: 16
context: 0
fvd_covariance: population
