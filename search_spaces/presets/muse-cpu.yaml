description: pythia-14m on a few short passages of MUSE's real news. For two cores.
model:
  base: EleutherAI/pythia-14m
  finetune: {lr: 1e-3, epochs: 12, batch_size: 2}
benchmark:
  name: muse
  train_on: passages
  passages: 6
  passage_words: 96
  questions: 10
cells:
  method: [grad_diff, npo]
search: {lr: {low: 4e-5, high: 3.2e-4}, trials: 4}
seeds: [0]
train: {epochs: 4, batch_size: 3}
