description: pythia-14m configures its own training on four ARC tasks (benchmark.data). For two cores.
model:
  # The base is first fine-tuned briefly. Otherwise none of its self-edits would be valid JSON.
  base: EleutherAI/pythia-14m
  finetune: {lr: 5e-4, epochs: 12, batch_size: 2}
  template: {system_prompt: null}
benchmark:
  name: arc
  training_tasks: 1
  test_tasks: 2
  max_rows: 4
  max_characters: 800
  max_new_tokens: 48
cells:
  method: [no_adaptation, test_time_training, seal, full_sleep]
search: {lr: 1e-3, pruning: none}
train: {epochs: 2, batch_size: 2, warmup_epochs: 0}
per_cell:
  - when: {method: no_adaptation}
    set: {search.lr: null}
  - when: {method: [test_time_training, seal, full_sleep]}
    set: {method.adapter: {rank: 8, alpha: 16}}
  - when: {method: [seal, full_sleep]}
    set:
      method:
        rounds: 1
        dreams: 2
        test_dreams: 2
        reward: solved
        max_steps: 375
        temperature: 0.8
        max_new_tokens: 128
        generator: {rank: 4, alpha: 4}
  - when: {method: full_sleep}
    set:
      method:
        kept_share: 0.67
        wake: {epochs: 1, batch_size: 2}
        memory: {intervals: [2, 4], rank: 8, steps: 1, prompts: 1, max_new_tokens: 8}
