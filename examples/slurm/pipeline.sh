#!/bin/sh
# A small pipeline of three Slurm jobs, with nothing of Datapilot in them but the comment.
# Usage, with `datapilot agent` running on the nodes:  sh pipeline.sh RUN_NAME
set -eu
labels="run=${1:?give the run a name} pipeline=example"

# Each job ends with a pause, because the agent misses what a job does after its last sample.
make=$(sbatch --parsable --comment="$labels" --job-name=make --array=1-2 \
    --wrap='head -c 16777216 /dev/urandom > "part-$SLURM_ARRAY_TASK_ID"; sleep 4')
sbatch --quiet --wait --comment="$labels" --job-name=compress --dependency="afterok:${make%;*}" \
    --wrap='gzip -1 -c part-1 part-2 > parts.gz; sleep 4'
