description: pythia-14m learns invented sums by each method, and is tested on the real competitions. For two cores.
model:
  # The base is first fine-tuned briefly. Otherwise no sample would put its answer in \boxed{}.
  base: EleutherAI/pythia-14m
  finetune: {lr: 1e-3, epochs: 1, batch_size: 16}
  template: {system_prompt: null}
benchmark:
  name: mathematics
  sets: [held_out, aime24, aime25, hmmt25]
  training: {data: generated, rows: 512}
  validation_rows: 64
  validation_samples: 1
  samples: 2
  max_new_tokens: 32
cells:
  method: [sft, grpo, opsd, opsd_expansion, math_sleep]
search: {lr: 3e-4, pruning: none}
train: {epochs: 2, batch_size: 8, warmup_epochs: 0, lora: {rank: 16, alpha: 32}}
per_cell:
  - when: {method: [sft, grpo, opsd, opsd_expansion, math_sleep]}
    set: {method.epoch_steps: 5}
  - when: {method: [grpo, opsd, opsd_expansion, math_sleep]}
    set: {method.max_new_tokens: 32}
  - when: {method: grpo}
    set: {method.generations: 4}
