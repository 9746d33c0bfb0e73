description: pythia-14m learns sixty of CLINC's intents in thirty tasks, at sleep-cpu's settings and best rate.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
# Every earlier task is tested after each, so the rows of a class are few. Nothing is chosen on validation rows.
benchmark: {name: clinc, classes: 60, tasks: 30, order: 20, train_rows: 20, validation_rows: 1, test_rows: 2}
cells:
  method: [sleep]
optimizer: muon
search: {lr: 8e-3, pruning: none}
train: {epochs: 4, batch_size: 10, warmup_epochs: 0, engine: torch}
per_cell:
  - when: {method: sleep}
    set:
      method: {intervals: [4, 16], accumulate: mean, rank: 32, steps: 3, prompts: 12, lr_scale: 0.25, beta: 0,
               max_new_tokens: 8, on_policy: 0, imitation: false}
  # For when you add it to the cells.
  - when: {method: replay}
    set: {train.weights: layers, search.lr: 5e-4}
