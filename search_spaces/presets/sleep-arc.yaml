description: Few-shot ARC on SEAL's filtered tasks (benchmark.data). Needs GPUs; has never run.
model: {original: meta-llama/Llama-3.2-1B-Instruct}
benchmark: {name: arc, training_tasks: 11, test_tasks: 8}
cells:
  method: [no_adaptation, test_time_training, seal, full_sleep]
# A self-edit chooses its own learning rate and epochs. Those below are used by test-time training
# and by the memory levels.
search: {lr: 1e-4, pruning: none}
seeds: [0, 1, 2]
train: {epochs: 2, batch_size: 2, micro_batch_size: 1, warmup_epochs: 0}
per_cell:
  - when: {method: no_adaptation}
    set: {search.lr: null, seeds: 0}
  - when: {method: [test_time_training, seal, full_sleep]}
    set:
      method:
        adapter: {rank: 128, alpha: 16, targets: [q_proj, v_proj, gate_proj, up_proj, down_proj]}
        max_steps: 375
  - when: {method: [seal, full_sleep]}
    set:
      method:
        rounds: 1
        dreams: 15
        test_dreams: 5
        reward: solved
        temperature: 0.8
        top_p: 1.0
        max_new_tokens: 128
        generator: {rank: 16, alpha: 16, lr: 5e-5, epochs: 8, batch_size: 5}
  # Full Sleep writes 60 dreams for each task, and tries the 15 that it keeps.
  - when: {method: full_sleep}
    set: {method: {kept_share: 0.25, wake: {epochs: 2}, memory: {prompts: 8}}}
