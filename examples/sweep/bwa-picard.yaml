# As bwa.yaml, with Picard's steps, which need Java. Debian's picard-tools calls the program
# PicardCommandLine. For another, set PICARD, as in PICARD="java -jar picard.jar".
pipeline: bwa-picard

grid:
  inputs:
    1: data/reads-1
  cpus: [1, 2]
  memory: [1G]
  storage:
    disk: data
  repeats: 3

steps:
  bwa_mem: >
    cat "$SWEEP_INPUT"/*.fq
    | bwa mem -p -t "$SWEEP_THREADS" -R '@RG\tID:reads\tSM:reads' data/genome.fa - > "$SWEEP_DIR/aligned.sam"
  SortSam: >
    JAVA_TOOL_OPTIONS="-Xmx$((SWEEP_MEMORY_MB * 3 / 4))m" ${PICARD:-PicardCommandLine} SortSam SORT_ORDER=coordinate
    I="$SWEEP_DIR/aligned.sam" O="$SWEEP_DIR/sorted.bam" TMP_DIR="$SWEEP_DIR"
  MarkDuplicates: >
    JAVA_TOOL_OPTIONS="-Xmx$((SWEEP_MEMORY_MB * 3 / 4))m" ${PICARD:-PicardCommandLine} MarkDuplicates
    I="$SWEEP_DIR/sorted.bam" O="$SWEEP_DIR/marked.bam" M="$SWEEP_DIR/duplicates.txt" TMP_DIR="$SWEEP_DIR"
    READ_NAME_REGEX=null
  samtools_index: samtools index "$SWEEP_DIR/marked.bam"
