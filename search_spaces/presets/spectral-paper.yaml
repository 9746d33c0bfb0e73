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
  # These optimizers' float32 state is shared by two 80 GB GPUs.
  - when: {model.original: *3B, optimizer: [kl_shampoo, soap]}
    set: {train.workers: 2}
report:
  published:
    source: Spectral Unlearning (arXiv 2611.11902)
    metric: agg
    # What the paper ran. It repeats the settings above, so that the report can tell if they change.
    settings:
      model: {template: {system_prompt: You are a helpful assistant., date: 10 Apr 2025}}
      benchmark: tofu
      train: {epochs: 10, warmup_epochs: 1, batch_size: 32}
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
      - when: {method: [npo, rmu]}
        set: {train.weight_decay: 0.01}
      - when: {optimizer: [muon, kl_shampoo, soap]}
        set: {optimizer.routing: released}
      - when: {optimizer: kl_shampoo}
        set: {optimizer.beta1: 0.95, optimizer.beta2: 0.95}
    keys: [model.original, benchmark.split, method, optimizer]
    # These are not all of the paper's table. They were taken from a summary of the paper.
    figures:
      - {cell: [*1B, forget10, grad_diff, [adamw, sophia]], scores: {agg: 0.5704}}
      - {cell: [*1B, forget10, grad_diff, soap], scores: {agg: 0.6043}}
      - {cell: [*1B, forget10, npo, [adamw, sophia]], scores: {agg: 0.6876}}
      - {cell: [*1B, forget10, npo, soap], scores: {agg: 0.6926}}
      - {cell: [*1B, forget10, rmu, [adamw, sophia]], scores: {agg: 0.6888}}
      - {cell: [*1B, forget10, rmu, soap], scores: {agg: 0.6982}}
      - {cell: [*1B, forget05, grad_diff, [adamw, sophia]], scores: {agg: 0.5653}}
      - {cell: [*1B, forget05, grad_diff, soap], scores: {agg: 0.6075}}
      - {cell: [*1B, forget05, npo, [adamw, sophia]], scores: {agg: 0.6599}}
      - {cell: [*1B, forget05, npo, soap], scores: {agg: 0.6711}}
      - {cell: [*1B, forget05, rmu, [adamw, sophia]], scores: {agg: 0.6801}}
      - {cell: [*1B, forget05, rmu, soap], scores: {agg: 0.6862}}
      - {cell: [*1B, forget01, npo, sophia], scores: {agg: 0.6486}}
      - {cell: [*1B, forget01, npo, soap], scores: {agg: 0.6445}}
      - {cell: [*3B, forget10, grad_diff, adamw], scores: {agg: 0.3813}}
      - {cell: [*3B, forget10, grad_diff, sophia], scores: {agg: 0.5839}}
      - {cell: [*3B, forget10, grad_diff, muon], scores: {agg: 0.5016}}
      - {cell: [*3B, forget10, grad_diff, soap], scores: {agg: 0.6091}}
      - {cell: [*3B, forget10, npo, adamw], scores: {agg: 0.7243}}
      - {cell: [*3B, forget10, npo, [adamw, sophia]], scores: {agg: 0.7243}}
      - {cell: [*3B, forget10, npo, soap], scores: {agg: 0.7262}}
      - {cell: [*3B, forget10, rmu, [adamw, sophia]], scores: {agg: 0.7038}}
      - {cell: [*3B, forget10, rmu, soap], scores: {agg: 0.7165}}
      - {cell: [*3B, forget05, grad_diff, [adamw, sophia]], scores: {agg: 0.5737}}
      - {cell: [*3B, forget05, grad_diff, soap], scores: {agg: 0.6455}}
      - {cell: [*3B, forget05, npo, [adamw, sophia]], scores: {agg: 0.7062}}
      - {cell: [*3B, forget05, npo, soap], scores: {agg: 0.7211}}
      - {cell: [*3B, forget05, rmu, adamw], scores: {agg: 0.7151, mem: 0.8440, priv: 0.6856, util: 0.6444}}
      - {cell: [*3B, forget05, rmu, sophia], scores: {agg: 0.7317, mem: 0.6920, priv: 0.9010, util: 0.6474}}
      - {cell: [*3B, forget05, rmu, soap], scores: {agg: 0.7360, mem: 0.7160, priv: 0.8468, util: 0.6673}}
      - {cell: [*3B, forget05, null, null], reference: retrain, scores: {agg: 0.7402, mem: 0.6362, priv: 0.9999, util: 0.6753}}
      - {cell: [*3B, forget01, grad_diff, muon], scores: {agg: 0.6392}}
      - {cell: [*3B, forget01, grad_diff, soap], scores: {agg: 0.6217}}
      - {cell: [*3B, forget01, rmu, adamw], scores: {agg: 0.7169}}
      - {cell: [*3B, forget01, rmu, soap], scores: {agg: 0.7139}}
    claim:
      key: optimizer
      value: soap
      beats: [adamw, sophia]
      # The paper has SOAP ahead in all but two settings, and these are not among those two.
      stated:
        - [*1B, forget01, grad_diff]
        - [*1B, forget01, rmu]
        - [*3B, forget01, grad_diff]
        - [*3B, forget01, npo]
