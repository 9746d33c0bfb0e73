description: CLINC, Banking and DBpedia, class by class, beside baselines. Needs GPUs; has never run.
cells:
  model.original: [meta-llama/Llama-3.2-3B-Instruct, meta-llama/Llama-3.1-8B-Instruct]
  benchmark:
    - clinc
    - banking
    - {name: dbpedia, train_rows: 100, validation_rows: 20, test_rows: 50}
  method: [sleep, memory_levels, finetune, ewc, inca, in_context]
search: {lr: {low: 5e-6, high: 5e-4}, trials: 5, pruning: none}
seeds: [0, 1, 2]
# This gives about 100 optimizer steps for each task of CLINC.
train: {epochs: 2, batch_size: 32, micro_batch_size: 8, warmup_epochs: 0}
per_cell:
  - when: {method: sleep}
    set: {method.max_new_tokens: 16}
  - when: {method: [finetune, ewc]}
    set: {train.lora: {rank: 64, alpha: 128}}
  - when: {method: [inca, in_context]}
    set: {search.lr: null}
  - when: {method: in_context}
    set: {method.reserve: 4096}
