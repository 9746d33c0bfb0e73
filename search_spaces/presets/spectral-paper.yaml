description: The whole TOFU table of Spectral Unlearning, 90 cells. Needs GPUs; has never run.
model:
  template: {system_prompt: You are a helpful assistant., date: 10 Apr 2025}
benchmark: {name: tofu}
cells:
  model:
    - {label: 1B, original: &1B open-unlearning/tofu_Llama-3.2-1B-Instruct_full}
    - {label: 3B, original: &3B open-unlearning/tofu_Llama-3.2-3B-Instruct_full}
  benchmark.split: [forget10, forget05, forget01]
  method: [grad_diff, npo, rmu]
  optimizer: [adamw, sophia, muon, kl_shampoo, soap]
search: {lr: {low: 2e-6, high: 2e-4}, trials: 8, max_concurrent: 16}
seeds: [0, 1, 2]
train: {epochs: 10, warmup_epochs: 1, batch_size: 32, engine: deepspeed, workers: 1}
per_cell:
  - when: {model.original: *1B, benchmark.split: forget10}
    set: {model.retrain: open-unlearning/tofu_Llama-3.2-1B-Instruct_retain90}
  - when: {model.original: *1B, benchmark.split: forget05}
    set: {model.retrain: open-unlearning/tofu_Llama-3.2-1B-Instruct_retain95}
  - when: {model.original: *1B, benchmark.split: forget01}
    set: {model.retrain: open-unlearning/tofu_Llama-3.2-1B-Instruct_retain99}
  - when: {model.original: *3B, benchmark.split: forget10}
    set: {model.retrain: open-unlearning/tofu_Llama-3.2-3B-Instruct_retain90}
  - when: {model.original: *3B, benchmark.split: forget05}
    set: {model.retrain: open-unlearning/tofu_Llama-3.2-3B-Instruct_retain95}
  - when: {model.original: *3B, benchmark.split: forget01}
    set: {model.retrain: open-unlearning/tofu_Llama-3.2-3B-Instruct_retain99}
  - when: {model.original: *3B}
    set: {train.batch_size: 16}
  # The rules below follow the code that was released with the paper.
  - when: {method: [npo, rmu]}
    set: {train.weight_decay: 0.01}
  - when: {optimizer: [muon, kl_shampoo, soap]}
    set: {optimizer.routing: released}
  - when: {optimizer: kl_shampoo}
    set: {optimizer.beta1: 0.95, optimizer.beta2: 0.95}
  # This optimizer's float32 state leaves little of an 80 GB GPU.
  - when: {model.original: *3B, optimizer: soap}
    set: {train.micro_batch_size: 4}
