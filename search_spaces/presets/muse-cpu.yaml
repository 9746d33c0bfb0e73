description: pythia-14m on a few short passages of MUSE's real news. For two cores.
model:
  base: EleutherAI/pythia-14m
  finetune: {lr: 2e-4, epochs: 10, batch_size: 2}   # at a higher rate it forgets how to write
benchmark:
  name: muse
  train_on: passages
  passages: 6
  passage_words: 96
  questions: 10
cells:
  method: [grad_diff, npo]
search: {lr: {low: 5e-5, high: 4e-4}, trials: 4, rates_per_doubling: 1}
seeds: [0]
train: {epochs: 4, batch_size: 3}
downstream: [membership]
per_cell:
  - when: {method: grad_diff}
    set: {search.lr: {low: 1.25e-5, high: 1e-4}}
