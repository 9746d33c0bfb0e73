description: Sleep on mathematics, its ablations and its baselines, on Qwen3. Needs GPUs; has never run.
model:
  original: Qwen/Qwen3-1.7B
  template: {system_prompt: null}
benchmark: {name: mathematics}
cells:
  model.original: [Qwen/Qwen3-1.7B, Qwen/Qwen3-8B]
  method:
    - sft
    - grpo
    - opsd
    - opsd_expansion
    - math_sleep
    - {name: math_sleep, imitation: false}
    - {name: math_sleep, semantic_reward: false}
    - {name: math_sleep, expansion: false}
search: {lr: 5e-6, pruning: none}
train:
  epochs: 5
  batch_size: 32
  micro_batch_size: 1
  workers: 8
  gradient_checkpointing: true
  warmup_epochs: 0
  lora: {rank: 64, alpha: 128}
per_cell:
  # Five epochs of 20 steps make 100 steps.
  - when: {method: [sft, opsd, opsd_expansion, math_sleep]}
    set: {method.epoch_steps: 20}
  # GRPO takes 500 steps. Each has four problems, with eight samples of each.
  - when: {method: grpo}
    set: {method.epoch_steps: 20, train.epochs: 25, train.batch_size: 4}
