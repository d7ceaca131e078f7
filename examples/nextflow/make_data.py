"""Write a made-up genome and samples of reads into FOLDER/reads: two sound ones, or SAMPLES, and one cut short.

Usage: python3 make_data.py [FOLDER [SAMPLES]]
"""

import gzip
import random
import sys
from pathlib import Path

GENOME_LENGTH, READS, READ_LENGTH = 300_000, 10_000, 100


def main(folder: Path, samples: int = 2) -> None:
    chance = random.Random(1)
    genome = "".join(chance.choices("ACGT", k=GENOME_LENGTH))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "genome.fa").write_text(f">made_up\n{genome}\n")
    for sample in (*(f"sample{number + 1}" for number in range(samples)), "damaged"):
        starts = chance.sample(range(GENOME_LENGTH - READ_LENGTH), READS)
        text = "".join(f"@{sample}.{at}\n{genome[at : at + READ_LENGTH]}\n+\n{'I' * READ_LENGTH}\n" for at in starts)
        packed = gzip.compress(text.encode(), mtime=0)
        (folder / f"{sample}.fq.gz").write_bytes(packed[:1000] if sample == "damaged" else packed)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "data", "reads"), *map(int, sys.argv[2:3]))
