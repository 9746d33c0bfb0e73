description: Retrieval from a row of 10M tokens. Set model.original to a fine-tuned model.
model:
  original: EleutherAI/pythia-14m
  template: {system_prompt: null}
benchmark:
  name: streamed_context
  suite: babilong
  babilong: {data: ../../../runs/long-rows, tasks: qa1}
  lengths: [1k, 10M]
  max_new_tokens: 4
method: {name: retrieval, top_k: 1}
search: {lr: null}
train: {engine: torch}
