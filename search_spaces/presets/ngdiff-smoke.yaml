description: Checks NGDiff's pipeline offline, on a tiny model and invented topics. Its scores mean nothing.
model:
  base: tiny-random
  finetune: {lr: 5e-3, epochs: 5, batch_size: 8}
benchmark:
  name: topics
  data: generated
  max_forget_docs: 24
  docs_per_retain_bin: 8
  holdout_docs: 8
  max_tokens: 96
  social_iqa: {data: generated}
  mmlu: {data: generated}
  arc_challenge: {data: generated}
  wikitext: {data: generated}
method:
  name: ngdiff
  micro_step_size: 2
  max_steps: 20
  resample_interval: 8
  save_steps: 10
  auto_lr_every: 5
  ppl_every: 10
  ppl_rows: 8
  guard: {data: generated, every: 20, share: 0.5}
optimizer: adamw
cells:
  benchmark.topic: [entertainment, health, none]   # `none`, the control, forgets from all topics
search: {lr: 1e-3}
train: {batch_size: 4, lora: {rank: 8, alpha: 16}}
