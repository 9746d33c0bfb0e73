description: Checks the installation offline, on a tiny random model. Its scores mean nothing.
model:
  base: tiny-random
  finetune: {lr: 5e-3, epochs: 30, batch_size: 8}
  template: {system_prompt: null}
benchmark:
  name: tofu
  data: generated
  generated_authors: 20
  retain_rows: 24
  utility_sets: [retain]
  utility_rows: 12
  max_new_tokens: 16
  fluency: none
cells:
  method: [grad_diff, npo]
  optimizer: [adamw, soap]
search: {lr: {low: 2e-4, high: 3.2e-3}, trials: 3, extend: 0, rates_per_doubling: 1}
seeds: [0, 1]
train: {epochs: 4, batch_size: 4}
downstream:
  relearning: {share: 0.25, lr: 1e-3, epochs: 3, seeds: 1}
  long_context: {benchmarks: mk_niah_2, lengths: [512, 1024, 2048], rows: 4, max_new_tokens: 10, seeds: 1}
per_cell:
  - when: {method: rmu}
    set: {method.block: 1}
