description: pythia-14m forgets each of five news topics, beside the control. Set benchmark.data. For two cores.
model: {original: EleutherAI/pythia-14m}
benchmark:
  name: topics
  max_forget_docs: 35
  docs_per_retain_bin: 20
  holdout_docs: 15
  max_tokens: 192
  # The tests of general ability are off. They need a download, and a model this small scores near
  # chance on the first three.
  social_iqa: null
  mmlu: null
  arc_challenge: null
  wikitext: null
method:
  name: ngdiff
  max_steps: 20
  resample_interval: 8
  ppl_every: 3
  ppl_rows: 6
optimizer: adamw
cells:
  benchmark.topic: [business, entertainment, politics, sport, tech, none]   # `none`, the control, forgets from all topics
search: {lr: 3e-4}
seeds: [0, 1]
train: {batch_size: 4, lora: {rank: 8, alpha: 16}}
