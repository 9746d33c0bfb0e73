description: Sleep on CLINC, without each of its parts in turn. Needs GPUs; has never run.
model: {original: meta-llama/Llama-3.2-3B-Instruct}
benchmark: clinc
cells:
  method:
    - sleep
    - {name: sleep, levels: 3}
    - {name: sleep, levels: 2}
    - {name: sleep, imitation: false}
    - {name: sleep, semantic_reward: false}
    - {name: sleep, expansion: false}
    - {name: sleep, kept_prompts: 0}
    - {name: sleep, teacher: latest}
    - {name: sleep, anchor: 0}
    - {name: sleep, lr_scales: 1}
    - {name: sleep, new_expert: each_consolidation}
    - {name: sleep, active_experts: 4}
    - {name: sleep, reset: branch}
    - {name: sleep, label: sleep_paper, teacher: latest, anchor: 0, lr_scales: 1, new_expert: each_consolidation, active_experts: 4}
    - memory_levels
search: {lr: {low: 5e-6, high: 5e-4}, trials: 5, pruning: none}
seeds: [0, 1, 2]
train: {epochs: 2, batch_size: 32, micro_batch_size: 8, warmup_epochs: 0}
per_cell:
  - when: {method: sleep}
    set: {method.max_new_tokens: 16}
