description: pythia-14m learns four classes of each of three data sets, in two tasks.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
benchmark: {classes: 4, tasks: 2, train_rows: 12, validation_rows: 2, test_rows: 10}
cells:
  # To read local files, add `data: FOLDER` to each.
  benchmark:
    - {label: CLINC, name: clinc}
    - {label: Banking, name: banking}
    - {label: DBpedia, name: dbpedia}
  method: [sleep, hope, replay, ewc, inca, in_context]
optimizer: muon
search: {lr: 1.6e-2, pruning: none}
train: {epochs: 4, batch_size: 6, warmup_epochs: 0, engine: torch}
per_cell:
  - when: {method: [sleep, hope]}
    set: {method: {intervals: [4, 16], accumulate: mean}}
  - when: {method: sleep}
    set:
      method: {rank: 32, steps: 4, prompts: 12, lr_scale: 0.5, beta: 0, on_policy: 0, imitation: false, max_new_tokens: 8}
  - when: {method: hope}
    set: {search.lr: 2e-3}
  - when: {method: [replay, ewc]}
    set: {train.weights: layers, search.lr: 5e-4}
  - when: {method: ewc}
    set: {method: {strength: 1e6, fisher_rows: 24}}
  - when: {method: [inca, in_context]}
    set: {search.lr: null}
  - when: {method: inca}
    set: {method: {tags: 0, shortlist: 2, summary_rows: 4, summary_tokens: 16}}
report:
  figures:
    - {kind: bars, title: Accuracy, x: benchmark}
