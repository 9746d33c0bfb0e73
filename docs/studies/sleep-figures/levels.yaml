description: pythia-14m learns short generated papers, by the levels and their slowest interval.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
benchmark: {name: streamed_context, suite: qasper, qasper: {data: generated}, lengths: 512, chunk_tokens: 32}
cells:
  method:
    - {name: sleep, levels: 1, slowest: 4}
    - {name: sleep, levels: 2, slowest: 4}
    - {name: sleep, levels: 3, slowest: 4}
    - {name: sleep, levels: 1, slowest: 8}
    - {name: sleep, levels: 2, slowest: 8}
    - {name: sleep, levels: 3, slowest: 8}
    - in_context
optimizer: muon
search: {lr: 6e-3, pruning: none}
train: {epochs: 8, batch_size: 16, warmup_epochs: 0, schedule: constant, engine: torch}
per_cell:
  - when: {method: sleep}
    set:
      method: {intervals: 2, accumulate: mean, lr_scales: 1, rank: 16, steps: 1, prompts: 2, lr_scale: 0.25, on_policy: 0, imitation: false, max_new_tokens: 4}
  - when: {method: in_context}
    set: {search.lr: null}
report:
  figures:
    - {kind: lines, title: Levels, x: method.levels, series: [method.name, method.slowest]}
