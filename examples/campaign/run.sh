#!/bin/sh
# Run campaign.yaml against a WebDAV server on this machine. Flags, such as --dry-run, go to `datapilot sweep`.
# It needs Nextflow, bwa, samtools, Rclone with FUSE, and a Slurm whose jobs run on this machine.
set -eu
cd "$(dirname "$0")"

for samples in 1 2; do
    [ -d "data/$samples" ] || python3 ../nextflow/make_data.py "data/$samples" "$samples"
done

mkdir -p data/served
: >data/server.log
export RCLONE_CONFIG=/dev/null
rclone serve webdav data/served --addr 127.0.0.1:0 2>data/server.log &
server=$!
trap 'kill $server' EXIT
trap 'exit 130' INT TERM HUP
until address=$(grep -o 'http://127.0.0.1:[0-9]*' data/server.log); do
    kill -0 $server
    sleep 0.1
done

# One remote is that server, and the other encrypts what it keeps there.
export RCLONE_CONFIG_DRIVE_TYPE=webdav RCLONE_CONFIG_DRIVE_URL="$address"
export RCLONE_CONFIG_VAULT_TYPE=crypt RCLONE_CONFIG_VAULT_REMOTE=drive:encrypted
RCLONE_CONFIG_VAULT_PASSWORD=$(rclone obscure example)
export RCLONE_CONFIG_VAULT_PASSWORD

datapilot sweep campaign.yaml "$@"
