#!/bin/sh
# A toy RNA-seq pipeline: index a genome, place each sample's reads on it, count them, merge the counts.
# Usage: pipeline.sh ROOT SAMPLES SLOTS, with ROOT/inputs filled and PYTHON naming Datapilot's interpreter.
set -eu
export LC_ALL=C

job() { "$PYTHON" -P -m datapilot job --submitted-at "$SUBMITTED" "$@"; }
submit() { SUBMITTED=$(date +%s.%N); export SUBMITTED; }

align() {
    # The limit is on file size, in blocks. One sample of the demo first gets too little, and is retried.
    job --step STAR_ALIGN_LIKE --name "align $1" --setup "gzip -dc inputs/$1.txt.gz > work/$1.reads" -- sh -c '
        ulimit -c 0; ulimit -f "$2"
        exec awk "NR == FNR { at[\$1] = \$2; next } (seed = substr(\$0, 1, 16)) in at { print at[seed], \$0 }" \
            work/index.txt "work/$1.reads" > "work/$1.aligned"' sh "$1" "$2"
}

if [ "$1" = --sample ]; then
    if [ "$2" = "${SHORT_OF_SPACE:-}" ]; then
        align "$2" 64 || { submit; align "$2" unlimited; }
    else
        align "$2" unlimited
    fi
    submit
    job --step COUNT --name "count $2" -- sh -c '
        awk "{ print int(\$1 / 1000) }" "work/$1.aligned" | sort -n | uniq -c > "work/$1.counts"
        sort -n "work/$1.aligned" | gzip -1 > "outputs/$1.aligned.gz"' sh "$2"
    exit
fi

root=$1 samples=$2 slots=$3
if [ -n "${REMOTE:-}" ]; then
    "$PYTHON" -P -m datapilot rclone mount "$REMOTE" "$root" -- --vfs-write-back 100ms
fi
cd "$root"
mkdir -p work outputs

submit
job --step INDEX --name index -- sh -c '
    awk "{ for (i = 1; i + 15 <= length(\$0); i++) print substr(\$0, i, 16), (NR - 1) * 1000 + i }" \
        inputs/genome.txt > work/index.txt'
submit
seq -f 'sample%g' "$samples" | xargs -n 1 -P "$slots" sh "$0" --sample
submit
job --step MERGE --name merge -- sh -c '
    cat work/*.counts | awk "{ sum[\$2] += \$1 } END { for (gene in sum) print gene, sum[gene] }" |
        sort -n > outputs/counts.txt'
