# A-MEM: ReAct, with linked notes that evolve. It needs the `embeddings` extra.
extends: baselines/react
model:
  memory: a_mem
  rollout:
    reflection: {format: bare, max_tokens: 1024}  # the replies that describe and revise notes
