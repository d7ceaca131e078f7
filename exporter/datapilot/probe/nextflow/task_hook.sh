# shellcheck shell=bash
# Sourced by the line in DATAPILOT_HOOK, into the shell of a Nextflow task's wrapper (.command.run). That line sets:
#   datapilot_snapshot               a command that reads the node's Rclone daemons
#   datapilot_mount, datapilot_drain commands for `run --mount`, or empty
#   datapilot_folders                where those mounts are
# The wrapper runs under `set -eu`. Only a mount or an upload may fail the task, and each fork costs every task time.

datapilot_read_daemons() {
    local mounts folder
    mounts=$(</proc/self/mountinfo) || return
    # The run's own mounts report for themselves.
    for folder in ${datapilot_folders[@]+"${datapilot_folders[@]}"}; do
        while [[ $mounts =~ " ${folder// /\\040} "[^$'\n']* ]]; do mounts=${mounts/"${BASH_REMATCH[0]}"/}; done
    done
    [[ $mounts =~ fuse\.rclone[^$'\n']*user_id=$EUID, ]] && eval "$datapilot_snapshot"
} </dev/null >/dev/null 2>&1

# Sets datapilot_listing to a line of size and path for each file, and datapilot_bytes to their sum, less those in $1.
datapilot_measure() {
    local -A known=()
    local line
    datapilot_bytes=''
    while IFS= read -r line; do [[ -z $line ]] || known[$line]=1; done <<<"$1"
    shift
    # A folder that cannot be listed whole, and soon, has no size.
    IFS= read -r -d '' -t 5 datapilot_listing < <(
        find "$@" -mindepth 1 -name '.command.*' -prune -o -type f -printf '%s %P\n' && printf '\0'
    ) || return
    datapilot_bytes=0
    while IFS= read -r line; do
        [[ ! $line =~ ^([0-9]+)\  || ${known[$line]-} ]] || ((datapilot_bytes += 10#${BASH_REMATCH[1]}))
    done <<<"$datapilot_listing"
    return 0
} 2>/dev/null

# Inputs are what staging has put in the task's folder. Outputs are all else there, before unstaging moves them.
datapilot_watch_staging() {
    local steps
    steps=$(declare -f nxf_stage nxf_unstage) || return
    eval "datapilot_${steps/$'\n'nxf_unstage /$'\n'datapilot_nxf_unstage }"
    nxf_unstage() {
        datapilot_measure_outputs || true
        datapilot_nxf_unstage
    }
    if [[ $steps =~ ^nxf_stage[^{]*\{[[:space:]]*true[[:space:]]*\} ]]; then
        datapilot_input_bytes=0
        return
    fi
    nxf_stage() {
        datapilot_nxf_stage
        if datapilot_measure '' -L .; then
            datapilot_input_bytes=$datapilot_bytes datapilot_inputs=$datapilot_listing
        fi
    }
}

datapilot_measure_outputs() {
    # The wrapper sets pid when it starts the script.
    [[ ${pid-} && ${datapilot_input_bytes-} && ! ${datapilot_output_bytes+set} ]] || return
    datapilot_measure "${datapilot_inputs-}" "${NXF_SCRATCH:-$datapilot_folder}/"
    datapilot_output_bytes=$datapilot_bytes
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
    datapilot_measure_outputs
    datapilot_read_daemons
    if [[ $datapilot_drain ]] && ! cause=$(eval "$datapilot_drain" 2>&1); then
        # Nextflow shows this file in its account of a failure.
        printf '%s\n' "$cause" | tee -a "$datapilot_folder/.command.err" >&2
        ((status || ${nxf_main_ret:-0})) || nxf_main_ret=1
    fi
    printf 'node=%s\nstarted=%s\ninput_bytes=%s\noutput_bytes=%s\n' "${SLURMD_NODENAME:-$HOSTNAME}" \
        "$datapilot_started" "${datapilot_input_bytes-}" "${datapilot_output_bytes-}" \
        2>/dev/null >"$datapilot_folder/.command.datapilot"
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
    datapilot_watch_staging
    datapilot_allow_missing_ps
    [[ $datapilot_mount ]] && datapilot_bind_mounts
    datapilot_read_daemons
}

[[ ${datapilot_script-} || ! -f $0 ]] || IFS= read -r -d '' datapilot_script <"$0" || true
if [[ ${datapilot_folder-} ]]; then
    true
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
elif [[ ${datapilot_script-} == *nxf_array_task_dir* ]]; then
    # A job array starts each task's wrapper in another bash.
    [[ ${DATAPILOT_BASH_ENV+set} ]] || export DATAPILOT_BASH_ENV=${BASH_ENV-} BASH_ENV=${BASH_SOURCE[0]%/*}/bash_env.sh
    export DATAPILOT_HOOK=$datapilot_hook
else
    datapilot_read_daemons || true
fi
