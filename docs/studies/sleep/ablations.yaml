description: The Sleep of sleep-cpu, at its best rate, with one part changed at a time.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
benchmark: {name: clinc, classes: 10, tasks: 5, order: 20, train_rows: 20, validation_rows: 5, test_rows: 10}
cells:
  method:
    - {name: sleep, teacher: latest}
    - {name: sleep, lr_scales: 1}
    - {name: sleep, kept_prompts: 0}
    - {name: sleep, expansion: false}
    - {name: sleep, new_expert: each_consolidation}
    - {name: sleep, active_experts: 2}
    - {name: sleep, reset: branch}
    - {name: sleep, label: three_levels, intervals: [4, 8, 16]}
    - {name: sleep, label: whole_loss, on_policy: 0.5, imitation: true}
    - {name: sleep, label: no_imitation, on_policy: 0.5}
    - {name: sleep, label: no_semantic_reward, on_policy: 0.5, imitation: true, semantic_reward: false}
method: {name: sleep, intervals: [4, 16], accumulate: mean, rank: 32, steps: 3, prompts: 12, lr_scale: 0.25, beta: 0,
         continuations: 2, max_new_tokens: 8, on_policy: 0, imitation: false}
optimizer: muon
search: {lr: 8e-3, pruning: none}
seeds: [0]
train: {epochs: 4, batch_size: 10, warmup_epochs: 0, engine: torch}
