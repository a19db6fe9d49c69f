# Written by `mage fit`: the resolved config of this run.
version: 1
seed_everything: 0
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: null
  min_epochs: null
  max_steps: 2
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: 25
  check_val_every_n_epoch: null
  num_sanity_val_steps: 0
  log_every_n_steps: 1
  enable_checkpointing: null
  enable_progress_bar: false
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: false
  use_distributed_sampler: false
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: run
  enable_autolog_hparams: true
  model_registry: null
data:
  env:
    name: maze
    sides:
    - 6
    - 7
    distance:
    - 7
    - 8
    max_turns: 9
    offer_walls: true
    hints: played
    train_levels: 8
    held_out_levels: 4
  population: null
  curriculum:
    name: questa
    hints:
    - - 0
      - 0.5
    - - 80
      - 0.25
    samples: 2
    max_success: 0.125
    keep:
    - 0.05
    - 0.95
    max_redraws: 2
  groups: 2
  group_size: 8
  validation:
    tasks: 4
    samples: 1
    seed: 0
    temperature: 0.0
    top_p: 0.8
    top_k: 20
    exact: false
  test:
    tasks: 4
    samples: 1
    seed: 0
    temperature: 1.0
    top_p: 0.8
    top_k: 20
    exact: false
  panels: null
  mix_opponents: false
model:
  policy:
    name: scratch
    lora: null
    scratch:
      layers: 1
      width: 8
      heads: 2
      words:
      - 'Find the goal of a maze, which is the same in every episode. You see your
        (row, column) and what lies beside you. Each turn, move up, down, left or
        right; walking into a wall wastes the turn. You have 9 turns.


        This episode:

        '
      - 'At (1, 1):'
      - 'At (1, 2):'
      - 'At (1, 3):'
      - 'At (1, 4):'
      - 'At (1, 5):'
      - 'At (2, 1):'
      - 'At (2, 2):'
      - 'At (2, 3):'
      - 'At (2, 4):'
      - 'At (2, 5):'
      - 'At (3, 1):'
      - 'At (3, 2):'
      - 'At (3, 3):'
      - 'At (3, 4):'
      - 'At (3, 5):'
      - 'At (4, 1):'
      - 'At (4, 2):'
      - 'At (4, 3):'
      - 'At (4, 4):'
      - 'At (4, 5):'
      - 'At (5, 1):'
      - 'At (5, 2):'
      - 'At (5, 3):'
      - 'At (5, 4):'
      - 'At (5, 5):'
      - ' up wall, down wall, left wall, right path'
      - ' up wall, down wall, left wall, right goal'
      - ' up wall, down wall, left path, right wall'
      - ' up wall, down wall, left path, right path'
      - ' up wall, down wall, left path, right goal'
      - ' up wall, down wall, left goal, right wall'
      - ' up wall, down wall, left goal, right path'
      - ' up wall, down path, left wall, right wall'
      - ' up wall, down path, left wall, right path'
      - ' up wall, down path, left wall, right goal'
      - ' up wall, down path, left path, right wall'
      - ' up wall, down path, left path, right path'
      - ' up wall, down path, left path, right goal'
      - ' up wall, down path, left goal, right wall'
      - ' up wall, down path, left goal, right path'
      - ' up wall, down goal, left wall, right wall'
      - ' up wall, down goal, left wall, right path'
      - ' up wall, down goal, left path, right wall'
      - ' up wall, down goal, left path, right path'
      - ' up path, down wall, left wall, right wall'
      - ' up path, down wall, left wall, right path'
      - ' up path, down wall, left wall, right goal'
      - ' up path, down wall, left path, right wall'
      - ' up path, down wall, left path, right path'
      - ' up path, down wall, left path, right goal'
      - ' up path, down wall, left goal, right wall'
      - ' up path, down wall, left goal, right path'
      - ' up path, down path, left wall, right wall'
      - ' up path, down path, left wall, right path'
      - ' up path, down path, left wall, right goal'
      - ' up path, down path, left path, right wall'
      - ' up path, down path, left path, right path'
      - ' up path, down path, left path, right goal'
      - ' up path, down path, left goal, right wall'
      - ' up path, down path, left goal, right path'
      - ' up path, down goal, left wall, right wall'
      - ' up path, down goal, left wall, right path'
      - ' up path, down goal, left path, right wall'
      - ' up path, down goal, left path, right path'
      - ' up goal, down wall, left wall, right wall'
      - ' up goal, down wall, left wall, right path'
      - ' up goal, down wall, left path, right wall'
      - ' up goal, down wall, left path, right path'
      - ' up goal, down path, left wall, right wall'
      - ' up goal, down path, left wall, right path'
      - ' up goal, down path, left path, right wall'
      - ' up goal, down path, left path, right path'
      - '

        You: up

        '
      - '

        You: down

        '
      - '

        You: left

        '
      - '

        You: right

        '
      - up
      - down
      - left
      - right
      seed: 0
    chat_options: {}
    token_tree: true
    activation_checkpointing: false
    trust_remote_code: false
  rollout:
    episodes: 1
    start: same
    stop_on_success: false
    total_turns: null
    action:
      format: choice
      max_tokens: 512
    reflection:
      format: tagged
      max_tokens: 512
    list_actions: false
    temperature: 1.0
    max_prompt_tokens: 4096
    invalid_penalty: 0.5
    length_penalty: 0.0
    misreport_penalty: 0.0
  memory:
    name: none
  objective:
    name: single_episode
    gamma_step: 0.9
    pay_each_step: false
  normalizer:
    name: gigpo
    group_by:
    - task
    score_weight: 0.3
    step_weight: 1.0
    anchors: pooled
    divide_by_std: true
  sampler:
    name: local
    cache_tokens: 16384
    batch_tokens: 1024
    pack_weights: true
  loss:
    clip: 0.2
    dual_clip: 3.0
    entropy: 0.0
    uniform_kl: 0.03
    explore: all
    kl: 0.0
    importance_cap: 2.0
  optimizer:
    lr:
    - - 0
      - 0.0005
    - - 10
      - 0.003
    - - 200
      - 0.001
    betas:
    - 0.9
    - 0.99
    eps: 1.0e-08
    weight_decay: 0.01
    max_grad_norm: 1.0
    epochs: 1
    minibatch_turns: null
    micro_batch_tokens: null
    reuse_gb: 1.25
  warm_start:
    steps: 0
    tasks: 16
    lr: 0.001
run:
  checkpoint_every: 50
  rollouts_every: 100
  keep_rollouts: 20
