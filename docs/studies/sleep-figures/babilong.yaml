description: pythia-14m on BABILong, with and without fine-tuning on the shortest generated rows.
model:
  template: {system_prompt: null}
benchmark:
  name: streamed_context
  suite: babilong
  babilong: {data: generated}
  lengths: [96, 384, 1536]
  rows: 20
  validation_share: 0.1
  chunk_tokens: 32
  max_new_tokens: 4
  context: open
  context_tokens: 80
cells:
  model:
    - {label: as released, original: EleutherAI/pythia-14m}
    - {label: fine-tuned, base: EleutherAI/pythia-14m, finetune: {lr: 3e-4, epochs: 1, batch_size: 16}}
  method: [retrieval, sleep]
search: {lr: null, pruning: none}
train: {epochs: 1, batch_size: 4, warmup_epochs: 0, schedule: constant, engine: torch}
per_cell:
  - when: {model: fine-tuned}
    set: {benchmark.finetune: {length: 96, rows: 1600}}
  - when: {method: retrieval}
    set: {search.lr: null, method.top_k: 1}
  - when: {method: sleep}
    set:
      search.lr: 3e-4
      train.batch_size: 16
      method: {intervals: [1, 2], rank: 8, steps: 1, prompts: 2, on_policy: 0, imitation: false, max_new_tokens: 2}
