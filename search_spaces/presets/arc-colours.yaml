description: A tiny model that can only copy a grid learns each 2x2 puzzle's change of colour, with a control. For two cores.
model:
  # The base is first taught to copy.
  base: tiny-words
  finetune: {lr: 3e-3, epochs: 3, batch_size: 16}
  template: {system_prompt: null}
benchmark:
  name: arc
  data: generated
  generated_rules: colours
  validation_tasks: 2
  test_tasks: 30
  max_rows: 64
  max_characters: 220
  max_new_tokens: 8
cells:
  method:
    - no_adaptation
    - passage_only
    - test_time_training
    - {name: test_time_training, label: shuffled_tasks, shuffle_tasks: true}
search: {lr: 3e-3, pruning: none}
seeds: [0, 1, 2, 3, 4]
train: {epochs: 1, batch_size: 4, warmup_epochs: 0, engine: torch}
per_cell:
  - when: {method: no_adaptation}
    set: {search.lr: null, seeds: 0}
  - when: {method: [passage_only, test_time_training]}
    set: {method.adapter: {rank: 8, alpha: 16}}
  # Without augmentations there are a quarter as many rows.
  - when: {method: passage_only}
    set: {train.epochs: 4}
