description: Sleep reads generated documents of up to 10M tokens, on a tiny random model whose answers mean nothing.
model: {original: tiny-random}
benchmark:
  name: streamed_context
  suite: babilong
  babilong: {data: generated}
  lengths: 10M
  rows: 2
  chunk_tokens: 128
  max_new_tokens: 4
method: {name: sleep, intervals: [64, 512], accumulate: mean, rank: 8, steps: 1, prompts: 8, on_policy: 0, imitation: false, max_new_tokens: 4}
search: {lr: 1e-3}
train: {epochs: 1, batch_size: 32, warmup_epochs: 0, schedule: constant, engine: torch}
