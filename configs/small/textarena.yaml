# TextArena's Guess The Number. The number stays the same through a meta-episode.
data:
  env:
    name: textarena
    id: GuessTheNumber-v0
    actions: ["[1]", "[2]", "[3]", "[4]", "[5]", "[6]", "[7]", "[8]", "[9]", "[10]",
              "[11]", "[12]", "[13]", "[14]", "[15]", "[16]", "[17]", "[18]", "[19]", "[20]"]
  groups: 8
  group_size: 8
  validation: {tasks: 128, temperature: 0}
  test: {exact: false, tasks: 512, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch:
      words: ["You are Player 0. You are playing Guess The Number.\nYou have to guess the number between 1 and 20 within 10 turns.\n",
              "As you enter your guess, the game will provide you with hints such as 'higher' or 'lower'.\n",
              "You may provide your response in any manner. Only the number that is wrapped in square brackets will be considered as your guess. For example, [5].\n",
              "As you play, the history of your guesses will be appended below. Use the information to complete the game before you run out of guesses.\nEnter your guess.",
              "\nYou attempted an invalid move. Reason: Invalid move. Player 0 has already guessed the number. Please resubmit a valid move and remember to follow the game rules to avoid penalties.",
              "\nThe target number is higher.", "\nThe target number is lower.", "\nYou won.", "\nYou lost.",
              "Episode 1: ", "\nEpisode 2: ", "This episode:\n", "\nYou: ",
              "[1]", "[2]", "[3]", "[4]", "[5]", "[6]", "[7]", "[8]", "[9]", "[10]",
              "[11]", "[12]", "[13]", "[14]", "[15]", "[16]", "[17]", "[18]", "[19]", "[20]"]
  rollout:
    action: {format: choice}
    list_actions: false
  memory: transcripts
  objective: {name: differential, gamma_step: 1.0, gamma_episode: 0.8}
  normalizer: {name: gigpo, anchors: per_episode, score_weight: 0}
  loss:
    entropy: 0
    uniform_kl: [[0, 0.1], [200, 0.01]]
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [200, 3.0e-4]]
    betas: [0.9, 0.99]
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 200
  val_check_interval: 50
  precision: 32-true
