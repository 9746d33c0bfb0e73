description: Long documents streamed through memory, beside baselines. Needs GPUs; has never run.
model: {original: meta-llama/Llama-3.2-3B-Instruct}
benchmark: {name: streamed_context, lengths: [16k, 64k], rows: 25, chunk_tokens: 256}
cells:
  # LongHealth is not on the hub: add `longhealth` here, and set benchmark.longhealth.data.
  benchmark.suite: [mk_niah_2, babilong, qasper]
  method:
    - {name: sleep, levels: 2}
    - {name: sleep, levels: 3}
    - {name: sleep, levels: 4}
    - memory_levels
    - finetune
    - cartridges
    - in_context
search: {lr: {low: 5e-6, high: 5e-4}, trials: 5, pruning: none}
# Each step learns one chunk, once. A document of 16k tokens then takes 64 steps, which is the
# interval of the slowest memory level.
train: {epochs: 1, batch_size: 1, warmup_epochs: 0, schedule: constant}
per_cell:
  - when: {benchmark.suite: babilong}
    set: {benchmark.lengths: [16k, 128k, 1M], benchmark.rows: 5}
  - when: {benchmark.suite: [longhealth, qasper]}
    set: {benchmark.lengths: 32k, benchmark.rows: 400}
  - when: {method: sleep}
    set: {method.prompts: 8}
  - when: {method: finetune}
    set: {train.lora: {rank: 64, alpha: 128}}
  - when: {method: cartridges}
    set: {search.lr: {low: 2e-3, high: 2e-1}, train: {epochs: 2, batch_size: 32, micro_batch_size: 8}}
  - when: {method: in_context}
    set: {search.lr: null}
