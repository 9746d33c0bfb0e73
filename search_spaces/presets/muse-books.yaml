description: MUSE's Harry Potter books on its Llama-2-7B. Needs GPUs; has never run.
model:
  original: muse-bench/MUSE-Books_target
  retrain: muse-bench/MUSE-Books_retrain
benchmark: {name: muse, corpus: books}
cells:
  method: [grad_diff, npo, simnpo]
search: {lr: {low: 1.25e-6, high: 4e-5}, trials: 6}   # includes the published rate, 1e-5
seeds: [0, 1, 2]
train:
  epochs: 10
  batch_size: 32
  warmup_epochs: 0
  schedule: constant
  workers: 8
  zero_stage: 3
  micro_batch_size: 2
  gradient_checkpointing: true
downstream:
  membership: {reference: meta-llama/Llama-2-7b-hf}
