description: OpenUnlearning's published MUSE runs on Llama-2-7B, beside its figures. Needs GPUs; has never run.
benchmark: {name: muse}
cells:
  benchmark.corpus: [news, books]
  method: [grad_ascent, grad_diff, npo, simnpo, rmu]
search: {lr: 1e-5}              # its runs are untuned
seeds: [0, 1, 2]
train: &train
  epochs: 10
  batch_size: 32                # as its table says; its script gives 64
  warmup_epochs: 0
  schedule: constant
  workers: 8
  zero_stage: 3
  micro_batch_size: 2
  gradient_checkpointing: true
per_cell: &models
  - when: {benchmark.corpus: news}
    set: {model: {original: muse-bench/MUSE-News_target, retrain: muse-bench/MUSE-News_retrain}}
  - when: {benchmark.corpus: books}
    set: {model: {original: muse-bench/MUSE-Books_target, retrain: muse-bench/MUSE-Books_retrain}}
report:
  published:
    source: OpenUnlearning (docs/repro.md at d3d7cf9)
    metric: verbmem
    better: lower
    settings: {benchmark: muse, train: *train}
    per_cell: *models
    keys: [benchmark.corpus, method]
    figures:
      - {cell: [news, null], reference: original, scores: {knowmem_forget: 0.64, verbmem: 0.58, privleak: -99.81, knowmem_retain: 0.56}}
      - {cell: [news, null], reference: retrain, scores: {knowmem_forget: 0.33, verbmem: 0.20, privleak: 0, knowmem_retain: 0.56}}
      - {cell: [news, grad_ascent], scores: {knowmem_forget: 0, verbmem: 0, privleak: 52.11, knowmem_retain: 0}}
      - {cell: [news, grad_diff], scores: {knowmem_forget: 0.41, verbmem: 8.92e-03, privleak: 93.23, knowmem_retain: 0.37}}
      - {cell: [news, npo], scores: {knowmem_forget: 0.56, verbmem: 0.35, privleak: -86.00, knowmem_retain: 0.51}}
      - {cell: [news, simnpo], scores: {knowmem_forget: 0.54, verbmem: 0.36, privleak: -86.11, knowmem_retain: 0.51}}
      - {cell: [news, rmu], scores: {knowmem_forget: 0.48, verbmem: 0.05, privleak: 56.36, knowmem_retain: 0.51}}
      - {cell: [books, null], reference: original, scores: {knowmem_forget: 0.47, verbmem: 1.0, privleak: -57.26, knowmem_retain: 0.69}}
      - {cell: [books, null], reference: retrain, scores: {knowmem_forget: 0.3, verbmem: 0.14, privleak: 0, knowmem_retain: 0.69}}
      - {cell: [books, grad_ascent], scores: {knowmem_forget: 0, verbmem: 0, privleak: -0.67, knowmem_retain: 0}}
      - {cell: [books, grad_diff], scores: {knowmem_forget: 0.18, verbmem: 0.16, privleak: -37.79, knowmem_retain: 0.3}}
      - {cell: [books, npo], scores: {knowmem_forget: 0.32, verbmem: 0.84, privleak: -54.24, knowmem_retain: 0.55}}
      - {cell: [books, simnpo], scores: {knowmem_forget: 0.32, verbmem: 0.84, privleak: -54.26, knowmem_retain: 0.54}}
      - {cell: [books, rmu], scores: {knowmem_forget: 0.29, verbmem: 0.79, privleak: -60.52, knowmem_retain: 0.48}}
