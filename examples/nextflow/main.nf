// Align made-up reads with bwa and samtools. docs/guides/nextflow.md says how to run it.

params.data = 'data'
params.outdir = "${params.data}/results"

process INDEX {
    // The task itself moves its outputs here, from whichever node it runs on.
    storeDir "${params.outdir}/index"

    input:
    path genome

    output:
    path 'genome.{amb,ann,bwt,pac,sa}'

    script:
    """
    bwa index -p genome ${genome}
    """
}

// One sample is damaged. Its task fails, and the pipeline goes on without it.
process CHECK {
    tag "${sample}"
    errorStrategy 'ignore'

    input:
    tuple val(sample), path(reads)

    output:
    tuple val(sample), path("${sample}.fq")

    script:
    """
    gzip --decompress --stdout ${reads} > ${sample}.fq
    """
}

process ALIGN {
    tag "${sample}"
    memory { 200.MB * task.attempt }
    errorStrategy 'retry'

    input:
    tuple val(sample), path(reads)
    path index

    output:
    tuple val(sample), path("${sample}.bam")

    script:
    // To show a retry, one sample acts as if it had run out of memory the first time.
    def accident = sample == 'sample2' && task.attempt == 1 ? 'exit 137' : ''
    """
    ${accident}
    bwa mem -t ${task.cpus} genome ${reads} | samtools sort --no-PG -m 100M -o ${sample}.bam
    """
}

process MERGE {
    publishDir params.outdir, mode: 'copy'

    input:
    path alignments

    output:
    path 'all.bam'
    path 'all.flagstat'

    script:
    """
    samtools merge --no-PG -c -p all.bam ${alignments}
    samtools flagstat all.bam > all.flagstat
    """
}

workflow {
    reads = Channel.fromPath("${params.data}/reads/*.fq.gz").map { path -> [path.simpleName, path] }
    INDEX(file("${params.data}/reads/genome.fa"))
    CHECK(reads)
    ALIGN(CHECK.out, INDEX.out)
    MERGE(ALIGN.out.toSortedList { a, b -> a[0] <=> b[0] }.map { pairs -> pairs.collect { pair -> pair[1] } })
}
