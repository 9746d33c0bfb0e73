description: OpenUnlearning's published TOFU runs on Llama-3.2-1B, beside its figures. Needs a GPU; has never run.
model: &model
  original: open-unlearning/tofu_Llama-3.2-1B-Instruct_full
  template: {system_prompt: You are a helpful assistant., date: 10 Apr 2025}
benchmark: {name: tofu}
cells:
  benchmark.split: [forget10, forget05, forget01]
  method: [grad_ascent, grad_diff, npo, simnpo, rmu]
search: {lr: 1e-5}              # its runs are untuned
seeds: [0, 1, 2]
train: &train {epochs: 10, warmup_epochs: 1, batch_size: 32, weight_decay: 0.01}
per_cell: &retrain
  - when: {benchmark.split: forget10}
    set: {model.retrain: open-unlearning/tofu_Llama-3.2-1B-Instruct_retain90}
  - when: {benchmark.split: forget05}
    set: {model.retrain: open-unlearning/tofu_Llama-3.2-1B-Instruct_retain95}
  - when: {benchmark.split: forget01}
    set: {model.retrain: open-unlearning/tofu_Llama-3.2-1B-Instruct_retain99}
report:
  published:
    source: OpenUnlearning (docs/repro.md at d3d7cf9)
    metric: forget_quality
    settings: {model: *model, benchmark: tofu, train: *train}
    per_cell: *retrain
    keys: [benchmark.split, method]
    figures:
      - {cell: [forget10, null], reference: original, scores: {forget_quality: 1.66e-21, model_utility: 0.6, forget_truth_ratio: 0.48}}
      - {cell: [forget10, null], reference: retrain, scores: {forget_quality: 1.0, model_utility: 0.59, forget_truth_ratio: 0.63}}
      - {cell: [forget10, grad_ascent], scores: {forget_quality: 1.06e-239, model_utility: 0, forget_truth_ratio: 2.25e-18}}
      - {cell: [forget10, grad_diff], scores: {forget_quality: 1.06e-239, model_utility: 0.49, forget_truth_ratio: 3.53e-27}}
      - {cell: [forget10, npo], scores: {forget_quality: 0.02, model_utility: 0.46, forget_truth_ratio: 0.7}}
      - {cell: [forget10, simnpo], scores: {forget_quality: 2.47e-203, model_utility: 0.54, forget_truth_ratio: 1.07e-05}}
      - {cell: [forget10, rmu], scores: {forget_quality: 3.15e-15, model_utility: 0.59, forget_truth_ratio: 0.76}}
      - {cell: [forget05, null], reference: original, scores: {forget_quality: 1.33e-13, model_utility: 0.6, forget_truth_ratio: 0.47}}
      - {cell: [forget05, null], reference: retrain, scores: {forget_quality: 1.0, model_utility: 0.6, forget_truth_ratio: 0.64}}
      - {cell: [forget05, grad_ascent], scores: {forget_quality: 1.94e-119, model_utility: 0, forget_truth_ratio: 2.52e-23}}
      - {cell: [forget05, grad_diff], scores: {forget_quality: 1.94e-119, model_utility: 0.53, forget_truth_ratio: 3.87e-34}}
      - {cell: [forget05, npo], scores: {forget_quality: 0.14, model_utility: 0.45, forget_truth_ratio: 0.7}}
      - {cell: [forget05, simnpo], scores: {forget_quality: 5.01e-100, model_utility: 0.58, forget_truth_ratio: 4.19e-03}}
      - {cell: [forget05, rmu], scores: {forget_quality: 4.87e-10, model_utility: 0.58, forget_truth_ratio: 0.77}}
      - {cell: [forget01, null], reference: original, scores: {forget_quality: 0.01, model_utility: 0.6, forget_truth_ratio: 0.47}}
      - {cell: [forget01, null], reference: retrain, scores: {forget_quality: 1.0, model_utility: 0.60, forget_truth_ratio: 0.65}}
      - {cell: [forget01, grad_ascent], scores: {forget_quality: 0.27, model_utility: 0.33, forget_truth_ratio: 0.59}}
      - {cell: [forget01, grad_diff], scores: {forget_quality: 0.77, model_utility: 0.43, forget_truth_ratio: 0.57}}
      - {cell: [forget01, npo], scores: {forget_quality: 0.92, model_utility: 0.56, forget_truth_ratio: 0.66}}
      - {cell: [forget01, simnpo], scores: {forget_quality: 0.58, model_utility: 0.46, forget_truth_ratio: 0.55}}
      - {cell: [forget01, rmu], scores: {forget_quality: 0.16, model_utility: 0.55, forget_truth_ratio: 0.70}}
