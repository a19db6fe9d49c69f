# ORBIT's suite, trained as ORBIT does: one growing chat, a cap on all turns, and a count of wins.
# `mage test` adds a panel for each of the two games that are held out.
data:
  env:
    name: mix
    parts:
      - {name: rps, env: rps}
      - {name: minesweeper, env: {name: minesweeper, variant: orbit}}
      - {name: hangman, env: hangman}
      - {name: wordle, env: wordle}
      - {name: blackjack, env: blackjack}
      - {name: maze, env: maze, held_out: true}
      - {name: mastermind, env: mastermind, held_out: true}
  population: null
  groups: 8
  group_size: 4
  validation: {tasks: 64, temperature: 0}
  test: {tasks: 256, temperature: 0}
model:
  policy:
    name: scratch
    lora: null
    scratch:
      words: ["Throw rock, paper or scissors. Your opponent throws at random, with hidden chances that never change. Win 3 of the 5 rounds.\n\n",
              "Minesweeper, with 5 mines. Open every other cell; a mine ends the episode. . is closed, F is a flag, and a digit counts the mines among its eight neighbours. Each turn, say 'reveal row column', or 'flag row column' to set or lift a flag, counted from 0. Your first reveal is safe. An unreadable move loses. You have 8 turns.\n\n",
              "Hangman. A hidden word has 3 letters, and is the same in every episode. Each turn, guess a letter to see where it stands, or guess the word. Only guessing the word wins, and an unreadable guess loses. You have 10 turns.\n\n",
              "Wordle. A hidden word has 5 letters, and is the same in every episode. Each turn, guess any 5 letters. Each is marked G if it is in its place, Y if it is elsewhere in the word, and otherwise X. An unreadable guess loses. You have 10 turns.\n\n",
              "Blackjack. Faces count 10, and aces 1 or 11. The dealer's two cards make at least 17, and the dealer never draws. The other cards lie face down, numbered 0 to 47. Say 'hit' and a number to take that card, 'hit' to take the first that is left, or 'stand'. Win by standing above the dealer and at 21 or less. You have 4 turns.\n\n",
              "Find the goal of a maze, which is the same in every episode. You see your (row, column) and what lies beside you. Each turn, move up, down, left or right; walking into a wall wastes the turn. You have 9 turns.\n\n",
              "Mastermind. A hidden code has 3 different digits from 1 to 6. Guess it; a guess may repeat digits, as in 1 1 1. Black counts the digits in their place, and white those that belong elsewhere. An unreadable guess loses. You have 3 turns.\n\n",
              "Episode ", "You won", "You lost", "You ran out of turns", " the episode.", "Guess.",
              "Throw.", "With ", rock, paper, scissors, " you win.", " you lose.", " you draw.",
              "Row 0:", "\nRow 1:", "\nRow 2:", "\nRow 3:", "\nRow 4:", " . . . . .", " .", " F",
              reveal, flag, "You hit a mine.", " 0", " 1", " 2", " 3", " 4", " 5", " 6",
              ": yes. ", ": no. ", "_ _ _", " _", ": G", ": Y", ": X", " G", " Y", " X",
              "The dealer shows", "The dealer has", "You hold", "Card", stand, hit,
              "At (", " wall", " path", " goal", up, down, left, right, " black,", " white"]
  rollout:
    episodes: 3
    total_turns: auto
    action: {format: choice}
    list_actions: false
  memory: chat
  objective: success_count
  normalizer: grpo
  loss:
    entropy: 0
    uniform_kl: [[0, 0.1], [200, 0.01]]
  optimizer:
    lr: [[0, 3.0e-4], [10, 2.0e-3], [200, 3.0e-4]]
    betas: [0.9, 0.99]
    micro_batch_tokens: 512
run: {checkpoint_every: 50, rollouts_every: 50}
trainer:
  max_steps: 200
  val_check_interval: 50
  precision: 32-true
