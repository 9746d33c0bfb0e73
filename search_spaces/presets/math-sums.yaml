description: A tiny model that knows a quarter of sixteen sums learns the rest, with controls and ablations. For two cores.
model:
  # The base is first taught those sums, and to follow a solution that it is shown.
  base: tiny-words
  finetune: {lr: 3e-3, epochs: 4, batch_size: 16}
  template: {system_prompt: null}
benchmark:
  name: mathematics
  sets: held_out
  training: {data: generated, generated_steps: 1}
  validation_samples: 2
  samples: 4
  max_new_tokens: 10
cells:
  method:
    - sft
    - grpo
    - {name: grpo, label: grpo_shuffled_rewards, shuffle_rewards: true}
    - opsd
    - {name: opsd, label: opsd_no_hint, hint: none}
    - {name: opsd, label: opsd_shuffled_hint, hint: shuffled}
    - opsd_expansion
    - math_sleep
    - {name: math_sleep, label: no_hint, hint: none}
    - {name: math_sleep, label: shuffled_hint, hint: shuffled}
    - {name: math_sleep, label: no_imitation, imitation: false}
    - {name: math_sleep, label: no_semantic_reward, semantic_reward: false}
    - {name: math_sleep, label: no_expansion, expansion: false}
search: {lr: 3e-3, pruning: none}
seeds: [0, 1, 2]
train: {epochs: 3, batch_size: 8, warmup_epochs: 0, lora: {rank: 16, alpha: 32}, engine: torch}
per_cell:
  - when: {method: [sft, grpo, opsd, opsd_expansion, math_sleep]}
    set: {method.epoch_steps: 10}
  - when: {method: [grpo, opsd, opsd_expansion, math_sleep]}
    set: {method.max_new_tokens: 10}
  - when: {method: grpo}
    set: {method.generations: 4}
