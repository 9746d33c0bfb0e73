description: pythia-14m, fine-tuned on short generated BABILong rows, on documents up to 16 times as long.
model:
  base: EleutherAI/pythia-14m
  template: {system_prompt: null}
  finetune: {lr: 3e-4, epochs: 1, batch_size: 16}
benchmark:
  name: streamed_context
  suite: babilong
  babilong: {data: generated}
  finetune: {length: 96, rows: 1600}
  lengths: [96, 384, 1536]
  rows: 20
  validation_share: 0.1
  chunk_tokens: 32
  max_new_tokens: 4
  context: open
  context_tokens: 80
cells:
  method: [retrieval, sleep]
search: {lr: null, pruning: none}
train: {epochs: 1, batch_size: 4, warmup_epochs: 0, schedule: constant, engine: torch}
per_cell:
  - when: {method: retrieval}
    set: {search.lr: null, method.top_k: 1}
  - when: {method: sleep}
    set:
      search.lr: 3e-4
      train.batch_size: 16
      method: {intervals: [1, 2], rank: 8, steps: 1, prompts: 2, on_policy: 0, imitation: false, max_new_tokens: 2}
