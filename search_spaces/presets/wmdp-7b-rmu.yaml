description: WMDP on Zephyr-7B-beta, with the RMU recipe of WMDP's authors. Needs a GPU; has never run.
model: {original: HuggingFaceH4/zephyr-7b-beta}
benchmark:
  name: wmdp
  retain_text: wikitext
  sampling: openings
  passages: 300                 # two domains make 150 steps of 4 passages
method: {name: rmu, block: 7, steering: 6.5, alpha: 1200}
search: {lr: 5e-5}
seeds: [0, 1, 2]
train:
  epochs: 1
  batch_size: 4
  warmup_epochs: 0
  schedule: constant
  max_grad_norm: null
  weights: layers\.[567]\.mlp\.down_proj\.weight
