#!/usr/bin/env bash
# Trains on a SLURM cluster, and resumes when pre-empted:
#
#   sbatch scripts/slurm.sh /shared/runs/kuhn --config paper/kuhn
#
# The first argument is the run's folder, which every node must see. The rest go to `mage fit`.
#
#SBATCH --job-name=mage
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# SIGTERM saves after the step in hand, so this lead must be longer than a step.
#SBATCH --signal=TERM@1800
set -euo pipefail

folder=${1:?usage: sbatch slurm.sh RUN_FOLDER [flags of mage fit]}
shift
exec srun --kill-on-bad-exit=1 mage fit \
  --trainer.default_root_dir "$folder" \
  --trainer.strategy fsdp \
  --trainer.num_nodes "$SLURM_JOB_NUM_NODES" \
  --trainer.devices "$SLURM_NTASKS_PER_NODE" \
  "$@"
