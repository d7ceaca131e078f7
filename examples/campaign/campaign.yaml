# Where should this pipeline run? Start it with ./run.sh, which makes the data and the two remotes.
pipeline: align

grid:
  inputs: # by their number of samples
    1: data/1
    2: data/2
  compute: # Nextflow itself runs here in both, and its profile says where the tasks go
    local: local
    slurm: local
  storage:
    disk: data
    drive: {remote: "drive:plain", flags: [--bwlimit=100k]}
    vault: {remote: "vault:", flags: [--bwlimit=100k, --buffer-size=0]}
  leave_out:
    - {compute: slurm, storage: [disk, vault]}
  repeats: auto

budget: {trials: 40, time: 40m}
margin: 10%
stage_inputs: yes

command: |
  example=$PWD
  cd "$SWEEP_WORK"
  export NXF_ANSI_LOG=false NXF_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC" # a quicker start
  nextflow run "$example/../nextflow/main.nf" -c "$example/campaign.config" -profile "$SWEEP_COMPUTE" \
    --data "$SWEEP_INPUT" --outdir "$SWEEP_DIR"
