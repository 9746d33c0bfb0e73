description: Manchu, then Kalamang, from your files (benchmark.data). Needs GPUs; has never run.
model: {original: meta-llama/Llama-3.2-3B-Instruct}
benchmark: {name: translation, languages: [manchu, kalamang], context: open}
cells:
  # A stage is a consolidation from one level into the next.
  method:
    - {label: sleep with 1 stage, name: sleep, levels: 2, slowest: 64}
    - {label: sleep with 2 stages, name: sleep, levels: 3, slowest: 64}
    - {label: sleep with 3 stages, name: sleep, levels: 4, slowest: 64}
    - memory_levels
    - hope
    - replay
    - finetune
    - ewc
    - cartridges
    - in_context
  benchmark.learning: [separate, sequential]
# Every cell with something to tune gets the same number of trials.
search: {sampler: optuna, trials: 10, lr: {low: 1e-6, high: 1e-3}, pruning: none}
seeds: [0, 1, 2]
# About 100 steps for a language of 500 rows, so that every level is updated within it.
train: {epochs: 6, batch_size: 32, micro_batch_size: 8}
per_cell:
  - when: {benchmark.context: open}
    set: {benchmark.context_tokens: 98304}
  - when: {method: [replay, finetune, ewc]}
    set: {train.lora: {rank: 64, alpha: 128}}
  - when: {method: ewc}
    set: {search.space: {method.strength: {low: 1, high: 1e8}}}
  - when: {method: cartridges}
    set: {search.lr: {low: 2e-3, high: 2e-1}, train.epochs: 2}
  - when: {method: in_context}
    set: {search.lr: null, method.max_tokens: 98304}
report:
  figures:
    - kind: scatter
      title: Two languages, alone and in sequence
      x: chrf_manchu
      y: chrf_kalamang
      marker: benchmark.learning
