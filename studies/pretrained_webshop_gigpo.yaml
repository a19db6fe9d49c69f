# GiGPO, with as many episodes as MAGE, from the demonstrations of `pretrained_webshop`. For each seed, first:
#   mage export checkpoints/studies/pretrained_webshop/demonstrations/SEED/last.ckpt checkpoints/webshop_start_SEED
seeds: [101, 102]
arms:
  GiGPO:
    extends: [pretrained/webshop, baselines/gigpo]
    data: {group_size: 12}
    model:
      policy: {adapter: "checkpoints/webshop_start_${seed_everything}"}
      warm_start: {teacher: null}
columns:
  Success: in_domain.episodes.0.success
