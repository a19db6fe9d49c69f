# Memento: ReAct, with a bank of earlier cases and their rewards. It needs the `embeddings` extra.
extends: baselines/react
model:
  memory: memento
