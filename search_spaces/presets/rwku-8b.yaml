description: RWKU's first ten targets on Llama-3-8B-Instruct, one model each. Needs GPUs; has never run.
model:
  original: meta-llama/Meta-Llama-3-8B-Instruct
  template: {system_prompt: null}
benchmark: {name: rwku, targets: 10}
cells:
  method: [grad_diff, npo]
  optimizer: [adamw, soap]
search: {lr: {low: 1e-7, high: 1e-5}, trials: 5}
seeds: [0, 1, 2]
train:
  epochs: 3                     # the epochs and batch size of RWKU's own scripts
  batch_size: 16
  workers: 8
  zero_stage: 3
  gradient_checkpointing: true
