description: BABILong to 10M tokens, with and without fine-tuning. Needs GPUs; has never run.
benchmark:
  name: streamed_context
  suite: babilong
  lengths: [16k, 128k, 1M, 10M]
  rows: 5
  chunk_tokens: 1024
  context: open
cells:
  model:
    - {label: as released, original: meta-llama/Llama-3.2-1B-Instruct}
    - {label: fine-tuned, base: meta-llama/Llama-3.2-1B-Instruct, finetune: {epochs: 2}}
  method: [sleep, hope, retrieval, in_context]
# Every cell with something to tune gets the same number of trials.
search: {sampler: optuna, trials: 6, lr: {low: 1e-6, high: 1e-3}, pruning: none}
train: {epochs: 1, batch_size: 1, micro_batch_size: 1, warmup_epochs: 0, schedule: constant}
per_cell:
  - when: {model: fine-tuned}
    set: {benchmark.finetune.length: 4k}
  - when: {method: [sleep, hope]}
    set: {method: {intervals: [8, 32, 128, 512], accumulate: mean}}
  - when: {method: sleep}
    set: {method.prompts: 8}
  - when: {method: retrieval}
    set: {search.lr: null, search.space: {method.top_k: [5, 20, 80], method.unit: [sentence, chunk]}}
  - when: {method: in_context}
    set: {search.lr: null}
