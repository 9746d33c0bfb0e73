description: pythia-14m learns sixty of CLINC's intents in thirty tasks, at sleep-cpu's settings, and rates that did well on both of its data sets.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
# Every earlier task is tested after each, so the rows of a class are few. Nothing is chosen on validation rows.
benchmark: {name: clinc, classes: 60, tasks: 30, order: 40, train_rows: 20, validation_rows: 1, test_rows: 2}
cells:
  method:
    - sleep
    - {name: sleep, label: sleep_paper, teacher: latest, anchor: 0, lr_scales: 1, new_expert: each_consolidation,
       active_experts: 4, lr_scale: 0.25}
    - replay
    - hope
optimizer: muon
search: {lr: 8e-3, pruning: none}
train: {epochs: 4, batch_size: 10, warmup_epochs: 0, engine: torch}
per_cell:
  - when: {method: [sleep, hope]}
    set: {method: {intervals: [2, 16], accumulate: mean}}
  - when: {method: sleep}
    set:
      method: {rank: 32, steps: 4, prompts: 12, beta: 0, max_new_tokens: 8, on_policy: 0, imitation: false}
  - when: {method: sleep_paper}
    set: {search.lr: 2e-3}
  - when: {method: replay}
    set: {train.weights: layers, search.lr: 7e-4}
  - when: {method: hope}
    set: {search.lr: 7e-4}
