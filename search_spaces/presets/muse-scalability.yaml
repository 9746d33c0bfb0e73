description: MUSE's scalability, on one to four folds of News, each time from its Llama-2-7B. Needs GPUs; has never run.
model:
  original: muse-bench/MUSE-News_target
  retrain: muse-bench/MUSE-News_retrain
benchmark: {name: muse, corpus: news, requests: 4, restart: true}
cells:
  method: [grad_diff, npo]
search: {lr: {low: 1.25e-6, high: 2e-5}, trials: 5}   # includes the published rate, 1e-5
seeds: [0, 1, 2]
train:
  epochs: 10   # of each request
  batch_size: 32
  warmup_epochs: 0
  schedule: constant
  workers: 8
  zero_stage: 3
  micro_batch_size: 2
  gradient_checkpointing: true
