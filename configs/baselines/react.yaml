# ReAct: reason, then act, with no memory and no training. Stack it on a game, for `mage test`.
model:
  memory: none
  rollout:
    action: {format: tagged}
    list_actions: true
