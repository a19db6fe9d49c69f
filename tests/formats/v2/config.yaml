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
  val_check_interval: 10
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
    name: kuhn
    seats:
    - 0
    - 1
    max_turns: 6
    reward_scale: 5.0
  population:
    name: league
    opponents:
    - name: conservative
      player:
        name: kuhn_table
        open:
        - 0.0
        - 0.0
        - 1.0
        after_pass:
        - 0.0
        - 0.0
        - 1.0
        after_bet:
        - 0.0
        - 0.0
        - 1.0
        after_pass_bet:
        - 0.0
        - 0.0
        - 1.0
      weight: 0.3
    - name: aggressive
      player:
        name: kuhn_table
        open:
        - 1.0
        - 1.0
        - 1.0
        after_pass:
        - 1.0
        - 1.0
        - 1.0
        after_bet:
        - 0.0
        - 1.0
        - 1.0
        after_pass_bet:
        - 0.0
        - 1.0
        - 1.0
      weight: 0.3
    - name: intermediate
      player:
        name: kuhn_table
        open:
        - 0.0
        - 1.0
        - 1.0
        after_pass:
        - 0.0
        - 1.0
        - 1.0
        after_bet:
        - 0.0
        - 0.0
        - 1.0
        after_pass_bet:
        - 0.0
        - 0.0
        - 1.0
      weight: 0.4
    every: 1
    size: 4
    share: 0.5
    games: 2
  curriculum:
    name: uniform
  groups: 2
  group_size: 2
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
    lora:
      rank: 2
      alpha: 32.0
      targets: null
    scratch:
      layers: 1
      width: 8
      heads: 2
      words:
      - 'Kuhn poker. Each player antes a chip and gets a Jack, Queen or King. You
        check or bet one chip; facing a bet, you fold or call. The higher card wins.


        '
      - 'Note 1: '
      - 'Note 2: '
      - 'Episode 1: '
      - '

        Episode 2: '
      - '

        Episode 3: '
      - 'This episode:

        '
      - 'Note 1: won

        '
      - 'Note 1: lost

        '
      - 'Note 2: won

        '
      - 'Note 2: lost

        '
      - won
      - lost
      - 'Your card: Jack'
      - 'Your card: Queen'
      - 'Your card: King'
      - '

        You: check'
      - '

        You: bet'
      - '

        You: fold'
      - '

        You: call'
      - check
      - bet
      - fold
      - call
      - They bet
      - They check
      - They call
      - They fold
      - '. '
      - You won 1
      - You won 2
      - You lost 1
      - You lost 2
      - ' against the Jack'
      - ' against the Queen'
      - ' against the King'
      seed: 0
    chat_options: {}
    token_tree: true
    activation_checkpointing: false
    trust_remote_code: false
    adapter: null
  rollout:
    episodes: 3
    start: same
    stop_on_success: false
    total_turns: null
    action:
      format: choice
      max_tokens: 512
    reflection:
      format: choice
      max_tokens: 512
    list_actions: false
    temperature: 1.0
    max_prompt_tokens: 4096
    invalid_penalty: 0.5
    length_penalty: 0.0
    misreport_penalty: 0.0
    prompts:
      system: Play well.
      rules: null
      memory: null
      memo: null
      heading: null
      observation: null
      move: null
      invalid: null
      choices: null
      act: null
      reflect: null
  memory:
    name: reflections
  objective:
    name: differential
    gamma_step: 0.95
    gamma_episode: 0.6
    discount: turn
  normalizer:
    name: local
    group_by:
    - task
    score_weight: 0.0
    step_weight: 1.0
    anchors: per_episode
    divide_by_std: false
  sampler:
    name: local
    cache_tokens: 16384
    batch_tokens: 1024
    pack_weights: true
  loss:
    policy:
      name: dapo
      epsilon: null
      epsilon_high: 0.28
    clip: 0.2
    dual_clip: 3.0
    entropy: 0.0
    uniform_kl:
    - - 20
      - 1.0
    - - 50
      - 0.1
    explore: actions
    kl: 0.0
    importance_cap: 2.0
    mismatch: token_truncate
  optimizer:
    lr: 0.001
    betas:
    - 0.9
    - 0.99
    eps: 1.0e-06
    weight_decay: 0.01
    max_grad_norm: 1.0
    epochs: 1
    minibatch_turns: null
    micro_batch_tokens: null
    reuse_gb: 1.25
  warm_start:
    steps: 0
    tasks: 8
    lr: 0.001
    demonstrations: null
    min_reward: null
run:
  checkpoint_every: 50
  rollouts_every: 100
  keep_rollouts: 20
