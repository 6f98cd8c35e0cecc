#!/bin/bash
# One run on all GPUs of several nodes. A job that is requeued, or submitted again, resumes.
#   sbatch scripts/torchrun.sbatch outputs/vox experiment=voxceleb_angleproto dataset.root=data
# Submit it with the environment activated. It has not been tried on a real cluster.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the time is up, the ranks save and exit.
#SBATCH --signal=TERM@120
set -euo pipefail

folder=${1:?Give the run folder, and then the settings}
shift
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)

# Where the nodes have several networks, name the one that joins them:
# export GLOO_SOCKET_IFNAME=eth0 NCCL_SOCKET_IFNAME=eth0

# From Slurm 22.05, srun may not inherit the CPUs, and the loader would get one.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit torchrun \
    --nnodes="$SLURM_NNODES" --nproc-per-node=gpu \
    --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" --rdzv-endpoint="$head:29500" \
    -m batchlab train "hydra.run.dir=$folder" "$@"
