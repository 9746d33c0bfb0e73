description: sleep-cpu on Banking77, without a search. Every method has the settings and the rate that won its four trials on CLINC.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
benchmark: {name: banking, classes: 10, tasks: 5, order: 20, train_rows: 20, validation_rows: 5, test_rows: 10}
cells:
  method:
    - sleep
    - replay
    - hope
    - memory_levels
    - finetune
    - ewc
optimizer: muon
search: {lr: 8e-3, pruning: none}
seeds: [0, 1, 2, 3, 4]
train: {epochs: 4, batch_size: 10, warmup_epochs: 0, engine: torch}
per_cell:
  - when: {method: [sleep, memory_levels, hope]}
    set: {method: {intervals: [4, 16], accumulate: mean}}
  - when: {method: sleep}
    set:
      method: {rank: 32, steps: 3, prompts: 12, lr_scale: 0.25, beta: 0, continuations: 2, max_new_tokens: 8,
               on_policy: 0, imitation: false}
  - when: {method: replay}
    set: {train.weights: layers, search.lr: 5e-4}
  - when: {method: hope}
    set: {search.lr: 2e-3}
  - when: {method: memory_levels}
    set: {method.rank: 32, search.lr: 4e-3}
  - when: {method: finetune}
    set: {train.weights: layers, search.lr: 1.25e-4}
  - when: {method: ewc}
    set: {train.weights: layers, search.lr: 5e-4, method.strength: 1e6}
