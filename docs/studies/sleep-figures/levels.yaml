description: pythia-14m learns short generated papers, by the levels and their slowest interval.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
benchmark: {name: streamed_context, suite: qasper, qasper: {data: generated}, lengths: 512, chunk_tokens: 32}
cells:
  method:
    - {name: sleep, levels: 1, slowest: 8}
    - {name: sleep, levels: 2, slowest: 8}
    - {name: sleep, levels: 3, slowest: 8}
    - {name: sleep, levels: 1, slowest: 16}
    - {name: sleep, levels: 2, slowest: 16}
    - {name: sleep, levels: 3, slowest: 16}
    - in_context
optimizer: muon
search: {lr: 4e-3, pruning: none}
train: {epochs: 16, batch_size: 4, warmup_epochs: 0, schedule: constant, engine: torch}
per_cell:
  - when: {method: sleep}
    set:
      method: {intervals: 2, accumulate: mean, rank: 16, slots: 4, steps: 1, prompts: 2, imitation: false, max_new_tokens: 4}
  - when: {method: in_context}
    set: {search.lr: null}
report:
  figures:
    - {kind: lines, title: Levels, x: method.levels, series: [method.name, method.slowest]}
