"""Time `network-score` on a million sites of 100 taxa, in each format.  python -m benchmarks.network_reading

Each figure is of a whole process: start-up, reading, counting the triples and one score. The files, up to 2 GB, go to
the folder for temporary files. The exit status is 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from xopen import xopen

from phyloacc_gpu.formats.rich_newick import rich_newick
from phyloacc_gpu.networks.formats.nexus import write_nexus
from phyloacc_gpu.networks.genotypes import Genotypes
from phyloacc_gpu.networks.markers import MarkerModel
from phyloacc_gpu.networks.search.moves import random_network
from phyloacc_gpu.networks.simulation import named_individuals, simulate_genotypes

MOST_SECONDS, MOST_BYTES = 30, 2e9


def write_fasta(path: Path, genotypes: Genotypes) -> None:
    with path.open("wb") as file:
        for name, states in zip(genotypes.individuals, genotypes.states, strict=True):
            file.write(b">%s\n%s\n" % (name.encode(), states.tobytes().translate(b"AG".ljust(256))))


def write_vcf(path: Path, genotypes: Genotypes, layout: bytes = b"GT", rest: bytes = b"") -> None:
    calls = np.array([b"\t0/0" + rest, b"\t1/1" + rest])
    columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *genotypes.individuals]
    with xopen(path, "wb", threads=0) as file:
        file.write(b"##fileformat=VCFv4.2\n%s\n" % "\t".join(columns).encode())
        for site, states in enumerate(genotypes.states.T, start=1):
            file.write(b"1\t%d\t.\tA\tG\t99\tPASS\t.\t%s%s\n" % (site, layout, calls[states].tobytes()))


WRITERS: dict[str, tuple[str, Callable[[Path, Genotypes], None]]] = {
    "NEXUS": ("markers.nex", lambda path, genotypes: write_nexus(path, genotypes, "MLE_BiMarkers -pseudo;")),
    "FASTA of DNA": ("markers.fa", write_fasta),
    "VCF": ("markers.vcf", write_vcf),
    "VCF with depths and likelihoods, gzipped": (
        "markers.vcf.gz",
        lambda path, genotypes: write_vcf(path, genotypes, b"GT:AD:DP:GQ:PL", b":12,0:12:36:0,36,412"),
    ),
}


def score(markers: Path, network: Path) -> tuple[str, float, float]:
    """The printed score, the CPU seconds and the peak bytes."""
    command = [
        sys.executable,
        "-m",
        "phyloacc_gpu",
        "network-score",
        f"input.markers={markers}",
        f"input.network={network}",
    ]
    with subprocess.Popen([*command, "pi0=0.5"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0 and child.stdout
        return child.stdout.read().strip(), usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=1_000_000)
    network = random_network(100, 4, np.random.default_rng(1))
    genotypes = simulate_genotypes(network, MarkerModel(), named_individuals(network, 1), parser.parse_args().sites, 1)
    print("| Format | CPU seconds | Peak GB | Score |\n|---|---|---|---|")
    holds = True
    with tempfile.TemporaryDirectory() as folder:
        truth = Path(folder) / "truth.enewick"
        truth.write_text(rich_newick(network))
        for title, (name, write) in WRITERS.items():
            path = Path(folder) / name
            write(path, Genotypes(genotypes.individuals, genotypes.states[:, :100]))
            score(path, truth)  # compiles
            write(path, genotypes)
            printed, seconds, size = score(path, truth)
            path.unlink()
            holds &= seconds <= MOST_SECONDS and size <= MOST_BYTES
            print(f"| {title} | {seconds:.1f} | {size / 1e9:.2f} | {printed} |", flush=True)
    sys.exit(0 if holds else 1)


if __name__ == "__main__":
    main()
