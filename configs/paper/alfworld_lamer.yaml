# paper/alfworld with LaMer's split: four types of task are trained on, and two are held out.
extends: paper/alfworld
data:
  env: {types: [pick, look, clean, heat]}
  panels:
    unseen_types: {env: {types: [cool, pick_two]}}
