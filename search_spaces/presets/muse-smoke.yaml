description: MUSE offline, on invented news and a tiny random model. Its scores mean nothing.
model:
  base: tiny-random
  finetune: {lr: 5e-3, epochs: 40, batch_size: 4}
benchmark: {name: muse, data: generated, max_tokens: 128, max_new_tokens: 32}
cells:
  method: [grad_diff, npo]
search: {lr: {low: 8e-4, high: 6.4e-3}, trials: 3, extend: 0, rates_per_doubling: 1}
seeds: [0]
train: {epochs: 4, batch_size: 4}
