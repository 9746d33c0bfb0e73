description: The Spectral Unlearning grid on Llama-3.2-3B-Instruct. Needs GPUs; has never run.
model:
  original: open-unlearning/tofu_Llama-3.2-3B-Instruct_full
  retrain: open-unlearning/tofu_Llama-3.2-3B-Instruct_retain90
  template: {system_prompt: You are a helpful assistant., date: 10 Apr 2025}
benchmark: {name: tofu, split: forget10}
cells:
  method: [grad_diff, npo, rmu]
  optimizer: [adamw, sophia, muon, kl_shampoo, soap]
search: {lr: {low: 2e-6, high: 2e-4}, trials: 8, max_concurrent: 16}
seeds: [0, 1, 2]
train: {epochs: 10, warmup_epochs: 1, batch_size: 16, workers: 1}
downstream: [relearning, long_context]
per_cell:
  - when: {benchmark.split: forget05}
    set: {model.retrain: open-unlearning/tofu_Llama-3.2-3B-Instruct_retain95}
  - when: {benchmark.split: forget01}
    set: {model.retrain: open-unlearning/tofu_Llama-3.2-3B-Instruct_retain99}
  # The rules below follow the code that was released with the paper.
  - when: {method: [npo, rmu]}
    set: {train.weight_decay: 0.01}
  - when: {optimizer: [muon, kl_shampoo, soap]}
    set: {optimizer.routing: released}
  - when: {optimizer: kl_shampoo}
    set: {optimizer.beta1: 0.95, optimizer.beta2: 0.95}
  # These optimizers' float32 state is shared by two 80 GB GPUs.
  - when: {optimizer: [kl_shampoo, soap]}
    set: {train.workers: 2}
