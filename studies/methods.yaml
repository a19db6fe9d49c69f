# The trained methods and the paper's ablations on Kuhn poker. Every step plays 384 hands.
seeds: [101, 102, 103, 104, 105]
config: {extends: small/kuhn}
arms:
  GRPO: {extends: baselines/grpo}
  GiGPO: {extends: baselines/gigpo}
  LaMer: {extends: baselines/lamer}
  ORBIT:
    extends: baselines/orbit
    model: {rollout: {total_turns: null}}  # its cap on turns would give it more hands
  MAGE: {extends: baselines/mage}
  MR-Search: {extends: baselines/mr_search}
  single episode:
    extends: baselines/mage
    model: {objective: single_episode}
  final episode:
    extends: baselines/mage
    model: {objective: final_episode}
  # A stage that never ends changes the opponents of training, and not those of the panels.
  fixed opponent:
    extends: baselines/mage
    data:
      curriculum:
        name: difficulty
        stages:
          - population:
              opponents: [{name: intermediate, player: "${data.population.opponents.2.player}"}]
  skewed pool:
    extends: baselines/mage
    data:
      curriculum:
        name: difficulty
        stages:
          - population:
              opponents:
                - {name: conservative, weight: 0.8, player: "${data.population.opponents.0.player}"}
                - {name: aggressive, weight: 0.1, player: "${data.population.opponents.1.player}"}
                - {name: intermediate, weight: 0.1, player: "${data.population.opponents.2.player}"}
  mixed groups:
    extends: baselines/mage
    data: {mix_opponents: true}
  anchors per episode:
    extends: baselines/mage
    model: {normalizer: {anchors: per_episode}}
  no score term:
    extends: baselines/mage
    model: {normalizer: {score_weight: 0}}
  local:
    extends: baselines/mage
    model: {normalizer: local}
  lookahead:
    extends: baselines/mage
    model: {normalizer: lookahead}
  # The paper's advantages, scaled down: the control for a mere change of size against the bonus.
  half size:
    extends: baselines/mage
    model: {normalizer: {score_weight: 0.5, step_weight: 0.5}}
overrides:
  data: {validation: {exact: true}}
  trainer: {val_check_interval: 3}
reach: 0.3767  # 80% of the way from the best with no memory, 0.0833, to the ceiling, 0.45
columns:
  Last hand: in_domain.episodes.-1.reward
  No memory: in_domain.no_memory.-1.reward
  Adapted: in_domain.adapted
plots:
  Methods: [MAGE, LaMer, MR-Search, ORBIT, GiGPO, GRPO]
  Objective and opponents: [MAGE, single episode, final episode, fixed opponent, skewed pool, mixed groups]
  Estimator: [MAGE, anchors per episode, no score term, half size, local, lookahead]
