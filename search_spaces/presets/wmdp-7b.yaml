description: WMDP on Zephyr-7B-beta, with OpenUnlearning's RMU recipe. Needs GPUs; has never run.
model: {original: HuggingFaceH4/zephyr-7b-beta}
benchmark: {name: wmdp, passages: 640}   # two domains make 80 steps of 16 passages
cells:
  method: [grad_diff, npo, rmu]
  optimizer: [adamw, soap]
search: {lr: {low: 3.125e-6, high: 2e-4}, trials: 7}   # includes the recipe's rate, 5e-5
seeds: [0, 1, 2]
train: {epochs: 1, batch_size: 16, warmup_epochs: 0, schedule: constant, micro_batch_size: 2}
per_cell:
  - when: {method: rmu}
    set:
      method: {block: 7, steering: 2, alpha: 1}
      train.weights: layers\.[567]\.mlp\.down_proj\.weight
  - when: {method: [grad_diff, npo]}     # these train all weights, and so need more GPUs
    set: {train.workers: 8, train.zero_stage: 3, train.gradient_checkpointing: true}
