description: The Spectral Unlearning grid on pythia-14m and TOFU's real forget01. For two cores.
model:
  base: EleutherAI/pythia-14m
  finetune: {lr: 1e-3, epochs: 16, batch_size: 8}
  template: {system_prompt: null}
benchmark:
  name: tofu
  split: forget01
  retain_rows: 360
  utility_sets: [retain]        # a model this small knows no real author and no world fact
  utility_rows: 60
  max_new_tokens: 0
cells:
  method: [grad_diff, npo, rmu]
  optimizer: [adamw, sophia, muon, kl_shampoo, soap]
search: {lr: {low: 2e-5, high: 6.4e-4}, trials: 6}
seeds: [0, 1, 2]
train: {epochs: 10, warmup_epochs: 1, batch_size: 8}
downstream:
  relearning: {share: 0.25, lr: 1e-4, epochs: 10, batch_size: 8}
per_cell:
  - when: {method: [npo, rmu]}
    set: {train.weight_decay: 0.01}
  - when: {method: npo}
    set: {search.lr: {low: 8e-5, high: 2.56e-3}}
  - when: {method: rmu}
    set: {method.block: 2, search.lr: {low: 1.6e-4, high: 5.12e-3}}
