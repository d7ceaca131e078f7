cwlVersion: v1.2
class: Workflow
doc: Makes a file of numbers for each sample, packs it, and takes the checksums of all.
requirements:
  ScatterFeatureRequirement: {}
inputs:
  samples:
    type: string[]
    default: [a, b]
outputs:
  checksums:
    type: File
    outputSource: checksum/listing
steps:
  generate:
    in: {sample: samples}
    scatter: sample
    out: [numbers]
    run:
      class: CommandLineTool
      baseCommand: [seq, "1000000"]
      inputs: {sample: string}
      stdout: $(inputs.sample).txt
      outputs: {numbers: stdout}
  pack:
    in: {numbers: generate/numbers}
    scatter: numbers
    out: [packed]
    run:
      class: CommandLineTool
      requirements:
        ResourceRequirement: {ramMin: 200}
      baseCommand: [gzip, "-1"]
      inputs: {numbers: stdin}
      stdout: $(inputs.numbers.basename).gz
      outputs: {packed: stdout}
  checksum:
    in: {files: pack/packed}
    out: [listing]
    run:
      class: CommandLineTool
      baseCommand: cksum
      inputs:
        files: {type: "File[]", inputBinding: {}}
      stdout: checksums.txt
      outputs: {listing: stdout}
