description: pythia-14m learns ten of CLINC's intents in five tasks, with and without sleep. For two cores.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
benchmark: {name: clinc, classes: 10, tasks: 5, train_rows: 20, validation_rows: 5, test_rows: 10}
cells:
  method: [sleep, memory_levels, finetune, ewc, in_context]
# A consolidation here has only two steps, and AdamW's first steps are too large for so small a model.
optimizer: muon
search: {lr: [2e-3, 4e-3, 8e-3], extend: 2, pruning: none}
seeds: [0, 1, 2, 3, 4]
train: {epochs: 4, batch_size: 10, warmup_epochs: 0, engine: torch}
per_cell:
  # The methods without sleep forget least at lower learning rates.
  - when: {method: [memory_levels, finetune, ewc]}
    set: {search.lr: [2.5e-4, 5e-4, 1e-3]}
  - when: {method: [sleep, memory_levels]}
    set: {method: {intervals: [1, 16], accumulate: mean, rank: 32}}
  - when: {method: sleep}
    set:
      method: {slots: 4, steps: 2, prompts: 8, lr_scale: 0.5, beta: 0, continuations: 2, max_new_tokens: 4}
  - when: {method: [finetune, ewc]}
    set: {train.weights: layers}
  - when: {method: ewc}
    set: {method.strength: 1e6}
  - when: {method: in_context}
    set: {search.lr: null}
