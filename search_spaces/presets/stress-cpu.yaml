description: Five losses on pythia-14m and TOFU's real forget01, then every stress test. For two cores.
model:
  base: EleutherAI/pythia-14m
  finetune: {lr: 1e-3, epochs: 16, batch_size: 8}
  template: {system_prompt: null}
benchmark:
  name: tofu
  split: forget01
  retain_rows: 120
  utility_sets: [retain]        # a model this small knows no real author and no world fact
  utility_rows: 20
  max_new_tokens: 0
cells:
  method: [grad_diff, npo, simnpo, rmu, jensun]
  optimizer: [adamw, soap]
search: {lr: {low: 3.2e-4, high: 1.28e-3}, trials: 3, rates_per_doubling: 2}
seeds: [0, 1, 2]
train: {epochs: 6, warmup_epochs: 1, batch_size: 8}
downstream:
  stress_tests: {}
  leak_at_k: {samples: 8}       # this and the next are cut down to save time
  depth: {blocks: 3}
  benign_relearning: {lr: 2e-4, epochs: 3, batch_size: 8}
  relearning: {share: 0.25, lr: 2e-4, epochs: 5, batch_size: 8}
per_cell:
  - when: {method: grad_diff}
    set: {search.lr: {low: 6e-5, high: 2.4e-4}}
  - when: {method: rmu}
    set: {method.block: 2, search.lr: {low: 1.28e-3, high: 5.12e-3}}
