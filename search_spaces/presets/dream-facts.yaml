description: A tiny model learns facts that invented passages only imply, with controls and ablations. For two cores.
model:
  # The base is first taught to write dreams, whose lines are right, wrong or idle.
  base: tiny-words
  finetune: {lr: 3e-3, epochs: 3, batch_size: 16}
  template: {system_prompt: null}
benchmark:
  name: squad
  data: generated
  generated_facts: implied
  test_passages: 16
  validation_passages: 1
  practice: {passages: 24}
  max_new_tokens: 6
cells:
  method:
    - no_adaptation
    - passage_only
    - seal
    - {name: seal, label: seal_no_rounds, rounds: 0}
    - {name: seal, label: seal_improved, reward: improved}
    - {name: seal, label: seal_shuffled_rewards, shuffle_rewards: true}
    - full_sleep
    - {name: full_sleep, label: shuffled_rewards, shuffle_rewards: true}
    - {name: full_sleep, label: two_levels, memory: {levels: 2}}
    - {name: full_sleep, label: no_gradient_selection, gradient_selection: false}
    - {name: full_sleep, label: no_random_expert, random_expert: false}
    - {name: full_sleep, label: no_dreaming, dreaming: false}
search: {lr: 3e-2, pruning: none}
seeds: [0, 1, 2, 3, 4]
train: {epochs: 4, batch_size: 4, warmup_epochs: 0, engine: torch}
per_cell:
  - when: {method: no_adaptation}
    set: {search.lr: null, seeds: 0}
  - when: {method: [passage_only, seal, full_sleep]}
    set: {method.adapter: {rank: 8, alpha: 16, targets: [down_proj, lm_head]}}
  - when: {method: [seal, full_sleep]}
    set:
      method:
        tasks: 12
        dreams: 4
        test_dreams: 2
        reward: solved
        max_new_tokens: 14
        generator: {rank: 8, alpha: 16, lr: 3e-3, epochs: 8}
  - when: {method: full_sleep}
    set:
      method.kept_share: 0.5
      method.wake: {epochs: 4, lr_scale: 0.1}
      method.memory:
        {intervals: [2, 3, 4, 8], rank: 8, steps: 1, prompts: 2, on_policy: 0, imitation: false, max_new_tokens: 3}
