description: Sleep on ten of CLINC's intents, with one part changed at a time. It has half of sleep-cpu's updates.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
benchmark: {name: clinc, classes: 10, tasks: 5, order: 20, train_rows: 20, validation_rows: 1, test_rows: 10}
cells:
  method:
    - sleep
    - {name: sleep, kept_prompts: 0}
    - {name: sleep, label: no_anchor, anchor: 0, lr_scale: 0.25}
    - {name: sleep, teacher: latest}
    - {name: sleep, lr_scales: 1}
    - {name: sleep, new_expert: each_consolidation}
    - {name: sleep, active_experts: 2}
    - {name: sleep, reset: branch}
    - {name: sleep, expansion: false}
    - {name: sleep, label: three_levels, intervals: [4, 8, 16]}
    - {name: sleep, label: whole_loss, on_policy: 0.5, imitation: true}
    - {name: sleep, label: no_imitation, on_policy: 0.5}
    - {name: sleep, label: no_semantic_reward, on_policy: 0.5, imitation: true, semantic_reward: false}
    - {name: memory_levels, label: no_consolidation, intervals: [4, 16], lr_scales: [1, 0]}
optimizer: muon
search: {lr: 1.6e-2, pruning: none}
seeds: [0, 1, 2]
train: {epochs: 4, batch_size: 10, warmup_epochs: 0, engine: torch}
per_cell:
  - when: {method: [sleep, memory_levels]}
    set: {method: {intervals: [4, 16], accumulate: mean, rank: 32}}
  - when: {method: sleep}
    set:
      method: {steps: 4, prompts: 12, lr_scale: 0.5, beta: 0, continuations: 2, max_new_tokens: 8, on_policy: 0,
               imitation: false}
  # These two do better with smaller steps.
  - when: {method: no_anchor}
    set: {search.lr: 8e-3}
  - when: {method: no_consolidation}
    set: {search.lr: 4e-3}
report:
  compare: [{against: {method: sleep}}]
