# Align and sort made-up reads. It needs bwa and samtools, and `python3 make_reads.py` first.
pipeline: bwa-samtools

grid:
  inputs: # by their number of samples
    1: data/reads-1
    2: data/reads-2
  cpus: [2]
  memory: [1G]
  threads: [1, 2]
  storage:
    disk: data
    ram: /dev/shm
  repeats: 3

steps:
  bwa_mem: >
    cat "$SWEEP_INPUT"/*.fq | bwa mem -p -t "$SWEEP_THREADS" data/genome.fa - > "$SWEEP_DIR/aligned.sam"
  samtools_sort: >
    samtools sort -@ "$((SWEEP_THREADS - 1))" -m "$((SWEEP_MEMORY_MB / SWEEP_THREADS / 2))M"
    -o "$SWEEP_DIR/sorted.bam" "$SWEEP_DIR/aligned.sam"
  samtools_index: samtools index "$SWEEP_DIR/sorted.bam"
