"""Write a made-up genome, index it for bwa, and draw paired reads from it, into data/ beside this file.

Usage: python3 make_reads.py [PAIRS_PER_SAMPLE]
"""

import random
import subprocess
import sys
from pathlib import Path

DATA = Path(__file__).with_name("data")
GENOME_LENGTH, FRAGMENT_LENGTHS, READ_LENGTH = 500_000, (250, 450), 100
DEFAULT_PAIRS = 20_000
SAMPLE_COUNTS = (1, 2)
COMPLEMENT = str.maketrans("ACGT", "TGCA")


def with_an_error(bases: str, chance: random.Random) -> str:
    at = chance.randrange(len(bases))
    return bases[:at] + chance.choice("ACGT") + bases[at + 1 :]


def write_sample(path: Path, genome: str, pairs: int, chance: random.Random) -> None:
    """Mates follow each other in one file, as `bwa mem -p` reads them."""
    with path.open("w") as file:
        for pair in range(pairs):
            length = chance.randint(*FRAGMENT_LENGTHS)
            start = chance.randrange(len(genome) - length)
            fragment = genome[start : start + length]
            for bases in (fragment[:READ_LENGTH], fragment[-READ_LENGTH:].translate(COMPLEMENT)[::-1]):
                file.write(f"@{path.stem}.{pair}\n{with_an_error(bases, chance)}\n+\n{'I' * READ_LENGTH}\n")


def main(pairs: int) -> None:
    chance = random.Random(1)
    genome = "".join(chance.choices("ACGT", k=GENOME_LENGTH))
    DATA.mkdir(exist_ok=True)
    (DATA / "genome.fa").write_text(f">made_up\n{genome}\n")
    subprocess.run(["bwa", "index", DATA / "genome.fa"], check=True, capture_output=True)
    for samples in SAMPLE_COUNTS:
        folder = DATA / f"reads-{samples}"
        folder.mkdir(exist_ok=True)
        for sample in range(1, samples + 1):
            write_sample(folder / f"sample{sample}.fq", genome, pairs, chance)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else DEFAULT_PAIRS)
