# Ctrl-World's scripts/rollout_replay_traj.py: the truth above the prediction, and three cameras across.
layout:
  - "video/time_*_traj_{episode}_{start}_*.mp4"
  - "time_*_traj_{episode}_{start}_*.mp4"
tiles: "real:0,real:1,real:2/gen:0,gen:1,gen:2"
# It publishes no evaluation code, so the metrics keep their defaults.
