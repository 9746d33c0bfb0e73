name: quiz
model:
  original: tiny-random
benchmark:
  name: quiz_lab:Quiz
  data: questions.txt
  fluency: 2
method: quiz_lab:ascent
train:
  epochs: 2
  batch_size: 2
  engine: torch
  score_every: 1
  checkpoint_minutes: 0
search:
  lr:
  - 0.001
  - 0.01
  pruning: none
tracking:
  uri: null
  experiment: null
