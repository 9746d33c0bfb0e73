description: sleep-cpu on Banking77, without a search. Every method has the settings and the rate that won on CLINC.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
benchmark: {name: banking, classes: 10, tasks: 5, order: 30, train_rows: 20, validation_rows: 5, test_rows: 10}
cells:
  method:
    - sleep
    - {name: sleep, label: sleep_paper, teacher: latest, anchor: 0, lr_scales: 1, new_expert: each_consolidation,
       slots: 20, active_experts: 4, lr_scale: 0.25}
    - replay
    - hope
    - memory_levels
    - finetune
    - ewc
optimizer: muon
search: {lr: 1.6e-2, pruning: none}
seeds: [0, 1, 2, 3, 4]
train: {epochs: 4, batch_size: 10, warmup_epochs: 0, engine: torch}
per_cell:
  - when: {method: [sleep, memory_levels, hope]}
    set: {method: {intervals: [4, 16], accumulate: mean}}
  - when: {method: sleep}
    set:
      method: {rank: 32, steps: 4, prompts: 12, lr_scale: 0.5, beta: 0, continuations: 2, max_new_tokens: 8,
               on_policy: 0, imitation: false}
  - when: {method: sleep_paper}
    set: {search.lr: 2.8e-3}
  - when: {method: replay}
    set: {train.weights: layers, search.lr: 7e-4}
  - when: {method: hope}
    set: {search.lr: 1.4e-3}
  - when: {method: memory_levels}
    set: {method.rank: 32, search.lr: 2e-3}
  - when: {method: finetune}
    set: {train.weights: layers, search.lr: 1.8e-4}
  - when: {method: ewc}
    set: {train.weights: layers, search.lr: 5e-4, method.strength: 1e6}
report:
  compare: [{against: {method: sleep}}]
