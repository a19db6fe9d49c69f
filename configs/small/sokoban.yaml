# The paper's Sokoban: generated rooms of 6 x 6 with two boxes. `--data.env.path` names level files.
# Left alone, a model from scratch learns only to move little. So only wins count, and hints
# start it near the end.
data:
  env: {name: sokoban, hints: played, held_out_levels: 512}
  curriculum: {name: adaptive_hints, target: 0.4, start: 0.9, fade: [350, 450]}
  groups: 8
  group_size: 8
  validation: {tasks: 256}
  test: {tasks: 512, samples: 4}
model:
  policy:
    name: scratch
    lora: null
    scratch:
      # A token for each half of a row, so that a token says where its cells lie.
      words: ["Sokoban. Push every box onto a target. You can push one box at a time, and never pull. Symbols: # wall, _ floor, O target, X box, √ box on a target, P you, S you on a target. Each turn, give one to three moves, separated by commas: up, down, left or right. You have 7 turns.\n\nThis episode:\n",
              "0: # # # # # #\n1", ": # # # # # #",
              "\nYou: up", "\nYou: down", "\nYou: left", "\nYou: right", "up", "down", "left", "right", ", up",
              ", down", ", left", ", right",
              ": # # #", ": # # _", ": # # O", ": # # X", ": # # √", ": # # P", ": # # S", ": # _ #", ": # _ _",
              ": # _ O", ": # _ X", ": # _ √", ": # _ P", ": # _ S", ": # O #", ": # O _", ": # O O", ": # O X",
              ": # O √", ": # O P", ": # O S", ": # X #", ": # X _", ": # X O", ": # X X", ": # X √", ": # X P",
              ": # X S", ": # √ #", ": # √ _", ": # √ O", ": # √ X", ": # √ P", ": # √ S", ": # P #", ": # P _",
              ": # P O", ": # P X", ": # P √", ": # S #", ": # S _", ": # S O", ": # S X", ": # S √",
              " # # #\n2", " # _ #\n2", " # O #\n2", " # X #\n2", " # √ #\n2", " # P #\n2", " # S #\n2", " _ # #\n2",
              " _ _ #\n2", " _ O #\n2", " _ X #\n2", " _ √ #\n2", " _ P #\n2", " _ S #\n2", " O # #\n2", " O _ #\n2",
              " O O #\n2", " O X #\n2", " O √ #\n2", " O P #\n2", " O S #\n2", " X # #\n2", " X _ #\n2", " X O #\n2",
              " X X #\n2", " X √ #\n2", " X P #\n2", " X S #\n2", " √ # #\n2", " √ _ #\n2", " √ O #\n2", " √ X #\n2",
              " √ P #\n2", " √ S #\n2", " P # #\n2", " P _ #\n2", " P O #\n2", " P X #\n2", " P √ #\n2", " S # #\n2",
              " S _ #\n2", " S O #\n2", " S X #\n2", " S √ #\n2",
              " # # #\n3", " # _ #\n3", " # O #\n3", " # X #\n3", " # √ #\n3", " # P #\n3", " # S #\n3", " _ # #\n3",
              " _ _ #\n3", " _ O #\n3", " _ X #\n3", " _ √ #\n3", " _ P #\n3", " _ S #\n3", " O # #\n3", " O _ #\n3",
              " O O #\n3", " O X #\n3", " O √ #\n3", " O P #\n3", " O S #\n3", " X # #\n3", " X _ #\n3", " X O #\n3",
              " X X #\n3", " X √ #\n3", " X P #\n3", " X S #\n3", " √ # #\n3", " √ _ #\n3", " √ O #\n3", " √ X #\n3",
              " √ P #\n3", " √ S #\n3", " P # #\n3", " P _ #\n3", " P O #\n3", " P X #\n3", " P √ #\n3", " S # #\n3",
              " S _ #\n3", " S O #\n3", " S X #\n3", " S √ #\n3",
              " # # #\n4", " # _ #\n4", " # O #\n4", " # X #\n4", " # √ #\n4", " # P #\n4", " # S #\n4", " _ # #\n4",
              " _ _ #\n4", " _ O #\n4", " _ X #\n4", " _ √ #\n4", " _ P #\n4", " _ S #\n4", " O # #\n4", " O _ #\n4",
              " O O #\n4", " O X #\n4", " O √ #\n4", " O P #\n4", " O S #\n4", " X # #\n4", " X _ #\n4", " X O #\n4",
              " X X #\n4", " X √ #\n4", " X P #\n4", " X S #\n4", " √ # #\n4", " √ _ #\n4", " √ O #\n4", " √ X #\n4",
              " √ P #\n4", " √ S #\n4", " P # #\n4", " P _ #\n4", " P O #\n4", " P X #\n4", " P √ #\n4", " S # #\n4",
              " S _ #\n4", " S O #\n4", " S X #\n4", " S √ #\n4",
              " # # #\n5", " # _ #\n5", " # O #\n5", " # X #\n5", " # √ #\n5", " # P #\n5", " # S #\n5", " _ # #\n5",
              " _ _ #\n5", " _ O #\n5", " _ X #\n5", " _ √ #\n5", " _ P #\n5", " _ S #\n5", " O # #\n5", " O _ #\n5",
              " O O #\n5", " O X #\n5", " O √ #\n5", " O P #\n5", " O S #\n5", " X # #\n5", " X _ #\n5", " X O #\n5",
              " X X #\n5", " X √ #\n5", " X P #\n5", " X S #\n5", " √ # #\n5", " √ _ #\n5", " √ O #\n5", " √ X #\n5",
              " √ P #\n5", " √ S #\n5", " P # #\n5", " P _ #\n5", " P O #\n5", " P X #\n5", " P √ #\n5", " S # #\n5",
              " S _ #\n5", " S O #\n5", " S X #\n5", " S √ #\n5"]
  rollout:
    episodes: 1
    action: {format: choice}
    list_actions: false
  memory: none
  objective: {name: success_count, gamma_step: 0.8}
  normalizer: {name: gigpo, score_weight: 0.5, divide_by_std: true}
  loss: {entropy: 0, uniform_kl: 0.02}
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [450, 3.0e-4]]
    betas: [0.9, 0.99]
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 450
  val_check_interval: 75
  precision: 32-true
