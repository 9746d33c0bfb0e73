description: Long documents, by the levels and their slowest interval. Needs GPUs; has never run.
model: {original: meta-llama/Llama-3.2-3B-Instruct}
benchmark: {name: streamed_context, lengths: 16k, rows: 25, chunk_tokens: 64, context: open}
cells:
  # LongHealth is not on the hub: add `longhealth` here, and set benchmark.longhealth.data.
  benchmark.suite: [mk_niah_2, qasper]
  # A step learns one chunk, so the slowest level is updated every 512, 2,048 or 8,192 tokens.
  # A single level is updated at each step, since a short paper could else go unlearned.
  method:
    - {name: sleep, levels: 1}
    - {name: sleep, levels: 2, slowest: 8}
    - {name: sleep, levels: 3, slowest: 8}
    - {name: sleep, levels: 4, slowest: 8}
    - {name: sleep, levels: 2, slowest: 32}
    - {name: sleep, levels: 3, slowest: 32}
    - {name: sleep, levels: 4, slowest: 32}
    - {name: sleep, levels: 2, slowest: 128}
    - {name: sleep, levels: 3, slowest: 128}
    - {name: sleep, levels: 4, slowest: 128}
    - memory_levels
    - hope
    - replay
    - finetune
    - cartridges
    - in_context
# Every cell with something to tune gets the same number of trials.
search: {sampler: optuna, trials: 8, lr: {low: 1e-6, high: 1e-3}, pruning: none}
train: {epochs: 1, batch_size: 1, warmup_epochs: 0, schedule: constant}
per_cell:
  - when: {benchmark.suite: [longhealth, qasper]}
    set: {benchmark.lengths: 32k, benchmark.rows: 400}
  # As in the paper, the slowest level learns too.
  - when: {method: sleep}
    set: {method: {prompts: 8, lr_scales: 1}}
  - when: {method: [replay, finetune]}
    set: {train.lora: {rank: 64, alpha: 128}}
  - when: {method: cartridges}
    set: {search.lr: {low: 2e-3, high: 2e-1}, train: {epochs: 2, batch_size: 32, micro_batch_size: 8}}
  - when: {method: in_context}
    set: {search.lr: null}
report:
  figures:
    - kind: lines
      title: Levels and the slowest interval
      x: method.levels
      series: [method.name, method.slowest]
      panels: benchmark.suite
