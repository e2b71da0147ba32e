# iVideoGPT's train_gpt.py stacks the truth, the prediction and their difference. Its predict.py puts the
# truth on the left.
layout:
  - "val-samples-{checkpoint}-{id}.gif"
  - "pred-samples-{seed}.gif"
tiles:
  - "real/gen/-"
  - "real,gen"
context: 2
