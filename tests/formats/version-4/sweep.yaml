name: smoke
description: Checks the installation offline, on a tiny random model. Its scores mean
  nothing.
model:
  base: tiny-random
  finetune:
    lr: 0.005
    epochs: 2
    batch_size: 8
  template:
    system_prompt: null
  original: tiny-random
  retrain: tiny-random
benchmark:
  name: tofu
  data: generated
  generated_authors: 10
  retain_rows: 6
  utility_sets:
  - retain
  utility_rows: 2
  max_new_tokens: 0
  fluency: none
cells:
  method:
  - npo
  optimizer:
  - adamw
search:
  lr:
  - 0.01
  - 0.1
  trials: 1
  pruning: none
seeds:
- 0
- 1
train:
  epochs: 3
  batch_size: 4
  engine: torch
  score_every: 3
  checkpoint_minutes: 0
  lora:
    rank: 1
    targets: q_proj
downstream:
  relearning:
    epochs: 1
per_cell:
- when:
    method: rmu
  set:
    method.block: 1
tracking:
  uri: null
  experiment: null
