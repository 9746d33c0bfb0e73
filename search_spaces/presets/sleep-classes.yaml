description: CLINC, Banking and DBpedia, class by class, beside baselines. Needs GPUs; has never run.
cells:
  model.original: [meta-llama/Llama-3.2-3B-Instruct, meta-llama/Llama-3.1-8B-Instruct]
  benchmark:
    - clinc
    - banking
    - {label: dbpedia, name: dbpedia, train_rows: 100, validation_rows: 20, test_rows: 50}
  # The paper does not say which it uses.
  benchmark.context: [closed, open]
  method: [sleep, memory_levels, hope, replay, finetune, ewc, inca, in_context]
# Every cell with something to tune gets the same number of trials.
search: {sampler: optuna, trials: 10, lr: {low: 1e-6, high: 1e-3}, pruning: none}
seeds: [0, 1, 2]
# This gives about 100 optimizer steps for each task of CLINC.
train: {epochs: 2, batch_size: 32, micro_batch_size: 8, warmup_epochs: 0}
per_cell:
  - when: {benchmark.context: open}
    set: {benchmark.context_tokens: 32768}
  - when: {method: sleep}
    set: {method.max_new_tokens: 16}
  - when: {method: [replay, finetune, ewc]}
    set: {train.lora: {rank: 64, alpha: 128}}
  # At 8B, the MLPs with their gradients and pending copy would not fit one GPU.
  - when: {method: hope, model.original: meta-llama/Llama-3.1-8B-Instruct}
    set: {train.lora: {rank: 64, alpha: 128}}
  - when: {method: ewc}
    set: {search.space: {method.strength: {low: 1, high: 1e8}}}
  - when: {method: inca}
    set: {search.lr: null, search.space: {method.shortlist: {low: 1, high: 10}}}
  - when: {method: in_context}
    set: {search.lr: null, method.reserve: 4096}
  - when: {method: in_context, benchmark.context: open}
    set: {method.max_tokens: 32768}
report:
  figures:
    - {kind: bars, title: Accuracy, x: benchmark, panels: [model.original, benchmark.context]}
