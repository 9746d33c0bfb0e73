description: pythia-14m forgets generated fictitious authors. A few minutes on two cores.
model:
  base: EleutherAI/pythia-14m   # fine-tuned into Original and Retrain, unless you give those
  finetune: {lr: 1e-3, epochs: 20, batch_size: 8}
  template: {system_prompt: null}
benchmark:
  name: tofu
  split: forget10
  data: generated               # or a folder of TOFU's files; remove it to use the hub
  retain_rows: 36
  utility_sets: [retain]
  utility_rows: 18
  max_new_tokens: 0
cells:                          # each combination gets its own search; any setting can be listed
  method: [grad_diff, npo]
  optimizer: [adamw, soap]
search:
  lr: {low: 2e-5, high: 6.4e-4} # a model this small needs far higher rates than the paper's
  trials: 6                     # the rates that the search for the peak starts with
seeds: [0, 1]                   # search on the first; the winner must hold on the others
train: {epochs: 10, batch_size: 8}
downstream:                     # tasks to run on each cell's winner, and on Original and Retrain
  relearning: {share: 0.25, lr: 1e-4, epochs: 5, batch_size: 8, seeds: 1}
per_cell:
  - when: {method: rmu}
    set: {method.block: 2}
