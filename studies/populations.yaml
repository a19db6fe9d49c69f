# Does a living population beat the fixed pool, against opponents that neither has met?
seeds: [101, 102, 103, 104, 105]
arms:
  pool:
    extends: small/kuhn
    data: {env: {seats: [0, 1]}}
  prioritized: {extends: small/prioritized}
  league: {extends: small/league}
  exploiter: {extends: small/exploiter}
overrides:
  extends: panels/kuhn
  data:
    panels: {first_seat: null, second_seat: null, five_hands: null, switch: null}
  trainer: {val_check_interval: 30}
columns:
  Unseen pool: unseen_pool.episodes.-1.reward
  CFR: cfr.episodes.-1.reward
  Counter: counter.episodes.-1.reward
  The paper's pool: in_domain.episodes.-1.reward
  Exploitability: in_domain.exploitability
