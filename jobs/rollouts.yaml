# Long camera rollouts. Each row of the manifest has an id and a pose, and needs no reference video.
benchmark: s3://wmscore-000000000000/rollouts/manifest.jsonl
generations: s3://wmscore-000000000000/rollouts/generations
out: s3://wmscore-000000000000/scores/rollouts
store: s3://wmscore-000000000000/records
metrics: [drift, jitter, memory, quality]
device: cpu
