description: pythia-14m learns ten of CLINC's intents in five tasks, with and without sleep. For two cores.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
# The settings below were chosen on other class orders than this.
benchmark: {name: clinc, classes: 10, tasks: 5, order: 40, train_rows: 20, validation_rows: 5, test_rows: 10}
cells:
  method:
    - sleep
    - name: sleep
      label: sleep_paper
      teacher: latest
      anchor: 0
      lr_scales: 1
      new_expert: each_consolidation
      slots: 40
      active_experts: 4
      # Without the anchor, a stronger consolidation undoes what was just learned.
      lr_scale: 0.25
    - replay
    - hope
    - memory_levels
    - finetune
    - ewc
# A consolidation here has only four steps, and AdamW's first steps are too large for so small a model.
optimizer: muon
# Every trained method gets six trials on the first seed, and its best runs on the other seeds.
search: {lr: [4e-3, 5.6e-3, 8e-3, 1.1e-2, 1.6e-2, 2.3e-2], pruning: none, race: false}
seeds: [0, 1, 2, 3, 4]
train: {epochs: 4, batch_size: 10, warmup_epochs: 0, engine: torch}
per_cell:
  - when: {method: [sleep, memory_levels, hope]}
    set: {method: {intervals: [2, 16], accumulate: mean}}
  - when: {method: [sleep, memory_levels]}
    set: {method.rank: 32}
  - when: {method: sleep}
    set:
      method: {steps: 4, prompts: 12, beta: 0, continuations: 2, max_new_tokens: 8}
  # The student's own samples would double the time.
  - when: {method: sleep}
    set: {method: {on_policy: 0, imitation: false}}
  - when: {method: sleep_paper}
    set: {search.lr: [1e-3, 1.4e-3, 2e-3, 2.8e-3, 4e-3, 5.6e-3]}
  - when: {method: memory_levels}
    set: {search.lr: [7e-4, 1e-3, 1.4e-3, 2e-3, 2.8e-3, 5.6e-3]}
  - when: {method: hope}
    set: {search.lr: [5e-4, 7e-4, 1e-3, 1.4e-3, 2e-3, 4e-3]}
  - when: {method: [finetune, ewc, replay]}
    set: {train.weights: layers}
  - when: {method: finetune}
    set: {search.lr: [6.25e-5, 1.25e-4, 1.8e-4, 2.5e-4, 5e-4, 1e-3]}
  - when: {method: replay}
    set: {search.lr: [2.5e-4, 3.5e-4, 5e-4, 7e-4, 1e-3, 1.4e-3]}
  - when: {method: ewc}
    set:
      search: {sampler: optuna, trials: 6, lr: [2.5e-4, 5e-4, 1e-3], space: {method.strength: [1e5, 1e6]}}
  # For when you add it to the cells.
  - when: {method: in_context}
    set: {search.lr: null}
report:
  compare: [{against: {method: sleep}}]
