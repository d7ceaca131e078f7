# shellcheck shell=bash
# BASH_ENV names this file, so every bash script under `datapilot run` reads it first. That reaches Nextflow's
# task wrappers without a setting, and so leaves the user's hooks, and the hashes that -resume goes by, alone.

# Bash expands the value of BASH_ENV, and passes over a file that is missing.
eval "datapilot_file=\"${DATAPILOT_BASH_ENV-}\""
# shellcheck disable=SC1090
[[ ! -e $datapilot_file ]] || . "$datapilot_file"
unset datapilot_file

if [[ $# == 0 && ( $0 == *.command.run || ${SLURM_JOB_ID-}${PBS_JOBID-}${JOB_ID-}${LSB_JOBID-} ) && -f $0 ]]; then
    IFS= read -r -d '' datapilot_script <"$0" || true
    [[ $datapilot_script != *'trap on_exit EXIT'* ]] || eval "${DATAPILOT_HOOK-}"
fi
