description: pythia-14m learns nine of CLINC's intents in three tasks, and dreams after each. For two cores.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
benchmark: {name: clinc, classes: 9, tasks: 3, train_rows: 8, validation_rows: 1, test_rows: 10}
method:
  name: full_sleep
  adapter: {rank: 8, alpha: 16}
  rounds: 1
  dreams: 3
  kept_share: 0.5
  max_new_tokens: 16
  generator: {rank: 8, alpha: 16, lr: 1e-4}
  wake: {epochs: 3, batch_size: 9, lr_scale: 4}
  memory: {intervals: [1, 16], accumulate: mean, rank: 32, steps: 2, prompts: 8, lr_scale: 0.5, beta: 0, imitation: false, max_new_tokens: 4}
cells:
  method:
    - full_sleep
    - {name: full_sleep, label: no_rounds, rounds: 0}
    - {name: full_sleep, label: no_dreaming, dreaming: false}
optimizer: muon
search: {lr: 1e-3, pruning: none}
seeds: [0, 1, 2]
train: {epochs: 2, batch_size: 4, warmup_epochs: 0, engine: torch}
