description: pythia-14m on TOFU's real forget01, with a sample of retain rows. For two cores.
model:
  base: EleutherAI/pythia-14m
  finetune: {lr: 1e-3, epochs: 12, batch_size: 8}
  template: {system_prompt: null}
benchmark:
  name: tofu
  split: forget01
  retain_rows: 80
  utility_sets: [retain]
  utility_rows: 20
  max_new_tokens: 0
cells:
  method: [grad_diff, npo, rmu]
  optimizer: [adamw, soap]
search:
  lr: {low: 2e-5, high: 6.4e-4} # a model this small needs far higher rates than the paper's
  trials: 6
seeds: [0, 1]
train: {epochs: 10, batch_size: 8}
downstream:
  relearning: {share: 0.25, lr: 1e-4, epochs: 5, batch_size: 8}
per_cell:
  - when: {method: [npo, rmu]}
    set: {train.weight_decay: 0.01}
  - when: {method: rmu}
    set: {method.block: 2, search.lr: {low: 1.6e-4, high: 5.12e-3}}
