description: pythia-14m learns two invented languages, alone and in sequence.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
benchmark: {name: translation, data: generated, train_rows: 80, validation_rows: 5, test_rows: 20, max_new_tokens: 8}
cells:
  method:
    - {label: 1 stage, name: sleep, levels: 2}
    - {label: 2 stages, name: sleep, levels: 3}
    - {label: 3 stages, name: sleep, levels: 4}
    - {label: 3 stages as in the paper, name: sleep, levels: 4, teacher: latest, anchor: 0, lr_scales: 1,
       new_expert: each_consolidation, active_experts: 4}
    - in_context
  benchmark.learning: [separate, sequential]
optimizer: muon
search: {lr: 2e-2, pruning: none}
train: {epochs: 6, batch_size: 10, warmup_epochs: 0, engine: torch}
per_cell:
  - when: {method: sleep}
    set:
      method: {intervals: 4, slowest: 24, accumulate: mean, rank: 32, steps: 2, prompts: 6, lr_scale: 0.25, beta: 0, on_policy: 0, imitation: false, max_new_tokens: 7}
  - when: {method: in_context}
    set: {search.lr: null, method.max_tokens: 512}
report:
  figures:
    - {kind: scatter, title: Two languages, x: chrf_invented_a, y: chrf_invented_b, marker: benchmark.learning}
