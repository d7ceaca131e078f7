# shellcheck shell=bash
# Sourced by the line in DATAPILOT_HOOK, into the shell of a Nextflow task's wrapper (.command.run). That line sets:
#   datapilot_snapshot               a command that reads the node's Rclone daemons
#   datapilot_mount, datapilot_drain commands for `run --mount`, or empty
#   datapilot_folders                where those mounts are
# The wrapper runs under `set -eu`. Only a mount or an upload may fail the task, and each fork costs every task time.

datapilot_read_daemons() {
    local mounts point options folder
    mounts=$(</proc/self/mountinfo) || return
    [[ $mounts == *fuse.rclone* || $mounts == *' nfs localhost:'* ]] || return
    while read -r _ _ _ _ point options; do
        [[ $options == *fuse.rclone*user_id=$EUID,* || $options == *' nfs localhost:'* ]] || continue
        point=${point//\\040/ }
        # The run's own mounts report for themselves.
        for folder in "${datapilot_folders[@]-}"; do [[ $folder != "$point" ]] || continue 2; done
        # Beside `datapilot run`, which watches this host, a reading is worth its cost only if the task names the mount.
        [[ $0 == .command.run && ${datapilot_script-}$(<"$datapilot_folder/.command.sh") != *"$point"* ]] && continue
        eval "$datapilot_snapshot" </dev/null
        return
    done <<<"$mounts"
} >/dev/null 2>&1

# Leaves what only the node knows, for task_folder.py. $1 lists the files that the script left.
datapilot_write_note() {
    [[ ! ${datapilot_noted-} ]] || return
    datapilot_noted=1
    local slurm_job=''
    if [[ ${SLURM_JOB_ID-} && ${datapilot_script-} == *$'\n#SBATCH '* ]]; then
        slurm_job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
    fi
    {
        printf '%s\0' "node=${SLURMD_NODENAME:-$HOSTNAME}" "started=$datapilot_started" "slurm_job=$slurm_job"
        # The wrapper sets pid when it starts the script.
        [[ ${pid-} ]] && "$1" && printf 'listed=all\0'
    } >"$datapilot_folder/.command.datapilot"
} 2>/dev/null

# Names need no fork. They show whether any file has gone by the time that its size is taken.
datapilot_list_names() {
    [[ $- != *f* ]] && shopt -s globstar dotglob || return
    local paths=("$datapilot_folder"/**)
    shopt -u globstar dotglob
    printf '%s=\0' "${paths[@]#"$datapilot_folder"}"
}

datapilot_list_sizes() {
    find "${NXF_SCRATCH:-$datapilot_folder}/" -type f -printf '/%P=%s\0'
}

# With `scratch` or `storeDir`, the files must be measured before they are moved.
datapilot_watch_unstaging() {
    [[ ${datapilot_script-} != *$'nxf_unstage() {\n    true\n    [[ ${nxf_main_ret:=0} != 0 ]] && return\n}'* ]] || return
    local unstage
    unstage=$(declare -f nxf_unstage) || return
    eval "datapilot_$unstage"
    nxf_unstage() {
        datapilot_write_note datapilot_list_sizes || true
        datapilot_nxf_unstage
    }
}

# Nextflow fails a traced task whose container has no `ps`. It gets the tracer that only takes the time instead.
datapilot_allow_missing_ps() {
    local script=$datapilot_folder/.command.run
    [[ ${datapilot_script-} == *$'nxf_launch() {\n    /bin/bash '* ]] && type ps && return
    sed -i '/^nxf_trace_linux/,/^}/s/^\( *command -v ps .* || \){ .*exit 1; }$/\1{ nxf_trace_mac; return; }/' "$script"
} >/dev/null 2>&1

# Nextflow starts Apptainer with an empty environment, so APPTAINER_BIND would not arrive.
datapilot_bind_mounts() {
    local launch folder binds=''
    launch=$(declare -f nxf_launch) || return
    [[ $launch =~ \ (apptainer|singularity)\ ([^\ ]+\ )?(exec|run)\  ]] || return
    for folder in "${datapilot_folders[@]}"; do
        [[ $launch == *" -B $folder "* ]] || printf -v binds '%s-B %q ' "$binds" "$folder"
    done
    eval "${launch%%"${BASH_REMATCH[0]}"*}${BASH_REMATCH[0]}$binds${launch#*"${BASH_REMATCH[0]}"}"
}

# Takes the place of the wrapper's exit trap, which writes .exitcode and so tells Nextflow that the task is done.
datapilot_end() {
    local status=$1 cause
    set +e
    datapilot_write_note datapilot_list_names
    datapilot_read_daemons
    if [[ $datapilot_drain ]] && ! cause=$(eval "$datapilot_drain" 2>&1); then
        # Nextflow shows this file in its account of a failure.
        printf '%s\n' "$cause" | tee -a "$datapilot_folder/.command.err" >&2
        # Once the script has run, the wrapper goes by this variable, whatever its own last status was.
        ((${nxf_main_ret:-$status})) || nxf_main_ret=1
    fi
    datapilot_return "$status"
    on_exit
}

datapilot_return() { return "$1"; }

datapilot_begin() {
    datapilot_folder=${NXF_CHDIR:-$PWD}
    # Mounting starts the script again, so the first start is handed on.
    export DATAPILOT_TASK_STARTED=${DATAPILOT_TASK_STARTED:-${EPOCHREALTIME-}}
    [[ $datapilot_mount ]] && eval "$datapilot_mount"
    datapilot_started=$DATAPILOT_TASK_STARTED
    unset DATAPILOT_TASK_STARTED
    if [[ ${DATAPILOT_BASH_ENV+set} ]]; then
        BASH_ENV=$DATAPILOT_BASH_ENV
        [[ $BASH_ENV ]] || unset BASH_ENV
        unset DATAPILOT_BASH_ENV
    fi
    builtin trap 'datapilot_end $?' EXIT
    datapilot_watch_unstaging
    datapilot_allow_missing_ps
    [[ $datapilot_mount ]] && datapilot_bind_mounts
    datapilot_read_daemons
}

[[ ${datapilot_script-} || ! -f $0 ]] || IFS= read -r -d '' datapilot_script <"$0" || true
if [[ ${datapilot_folder-} ]]; then
    true
elif [[ ${datapilot_script-} == *$'\n### array:'* ]]; then
    # A job array has a wrapper too, which starts a task's own in another bash.
    [[ ${DATAPILOT_BASH_ENV+set} ]] || export DATAPILOT_BASH_ENV=${BASH_ENV-} BASH_ENV=${BASH_SOURCE[0]%/*}/bash_env.sh
    export DATAPILOT_HOOK=$datapilot_hook
elif declare -F nxf_main >/dev/null; then
    # From a beforeScript.
    datapilot_begin || true
elif [[ ${datapilot_script-} == *'trap on_exit EXIT'* ]]; then
    # From the top of the wrapper, whose first act is to set its exit trap.
    trap() {
        builtin trap "$@"
        if [[ $* == 'on_exit EXIT' ]]; then
            unset -f trap
            datapilot_begin || true
        fi
    }
else
    datapilot_read_daemons || true
fi
