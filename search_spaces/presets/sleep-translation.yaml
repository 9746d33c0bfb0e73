description: Manchu, then Kalamang, from your files (benchmark.data). Needs GPUs; has never run.
model: {original: meta-llama/Llama-3.2-3B-Instruct}
benchmark: {name: translation, languages: [manchu, kalamang]}
cells:
  method: [sleep, memory_levels, finetune, ewc, cartridges, in_context]
  benchmark.learning: [separate, sequential]
search: {lr: {low: 5e-6, high: 5e-4}, trials: 5, pruning: none}
seeds: [0, 1, 2]
# About 100 steps for a language of 500 rows, so that every level is updated within it.
train: {epochs: 6, batch_size: 32, micro_batch_size: 8}
per_cell:
  - when: {method: [finetune, ewc]}
    set: {train.lora: {rank: 64, alpha: 128}}
  - when: {method: cartridges}
    set: {search.lr: {low: 2e-3, high: 2e-1}, train.epochs: 2}
  - when: {method: in_context}
    set: {search.lr: null}
