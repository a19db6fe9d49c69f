#!/usr/bin/env bash
# Trains on two nodes of a SLURM cluster, and resumes when pre-empted or out of time:
#
#   sbatch scripts/slurm.sh /shared/runs/kuhn --config paper/kuhn
#
# The first argument is the run's folder, which every node must see. The rest go to `mage fit`.
# There is a task for each GPU that trains. Each node starts its own vLLM servers; to leave them
# GPUs 4 to 7, ask for fewer tasks:
#
#   sbatch --ntasks-per-node=4 scripts/slurm.sh RUN --config paper/kuhn --config paper/ahead
#
#SBATCH --job-name=mage
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# At this signal the run is saved and requeued. Play is cut short, but an update is finished, so
# the lead must be longer than an update and a save.
#SBATCH --signal=USR1@1800
set -euo pipefail

folder=${1:?usage: sbatch slurm.sh RUN_FOLDER [flags of mage fit]}
shift
# Pre-emption may leave too little time to save, so every step is saved.
exec srun --kill-on-bad-exit=1 mage fit --run.checkpoint_every 1 "$@" \
  --trainer.default_root_dir "$folder" \
  --trainer.strategy fsdp \
  --trainer.num_nodes "$SLURM_JOB_NUM_NODES" \
  --trainer.devices "$SLURM_NTASKS_PER_NODE"
