# CamI2V's test run writes samples/ beside gt_video/, which is the benchmark.
layout: "samples/{id}.mp4"
# As the first figure of evaluation/fvd_test.py, "videogpt". The second is
# --fvd-network original --fvd-resize crop128.
fvd_network: port
