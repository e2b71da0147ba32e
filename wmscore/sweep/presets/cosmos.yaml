# Cosmos-Predict2.5's action-conditioned inference. The last chunk is padded, so the reference sets the length.
layout: "{id}_chunk.mp4"
reference_layout:
  - "test/{id}/rgb.mp4"
  - "{id}/rgb.mp4"
# It writes at its save_fps, whatever the data set's rate.
ignore_fps: true
# It publishes no evaluation code, so the metrics keep their defaults.
