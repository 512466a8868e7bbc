"""Time each step after sampling, on a results file whose loci are repeated until they are as many as a genome's."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np

from phyloacc_gpu.results import store

_REPEATS_AT_A_TIME = 8


def tile(source: Path, path: Path, loci: int) -> None:
    """Each dataset keeps its chunks and its compression."""
    with h5py.File(source) as small, h5py.File(path, "w") as large:
        large.attrs.update(small.attrs)
        paths: list[str] = []
        small.visit(paths.append)
        count, sites = len(small["locus"]), len(small["alignment"])
        repeats = -(-loci // count)
        large.create_dataset("locus", data=[f"locus{index}" for index in range(loci)], dtype=h5py.string_dtype())
        for name in paths:
            dataset = small[name]
            if name == "locus" or not isinstance(dataset, h5py.Dataset):
                continue
            values, axis = dataset[:], dataset.dims[0].label
            if name in ("alignment_start", "alignment_end"):
                large[name] = (values + sites * np.arange(repeats)[:, None]).ravel()[:loci]
            elif axis in ("locus", "site"):
                rows = loci if axis == "locus" else sites * repeats
                chunks = (min(rows, max(1, store.CHUNK_BYTES // values[:1].nbytes)), *values.shape[1:])
                storage = {"chunks": chunks, "compression": "gzip", "compression_opts": 1, "shuffle": True}
                copy = large.create_dataset(name, (rows, *values.shape[1:]), dataset.dtype, **storage)
                block = np.concatenate([values] * _REPEATS_AT_A_TIME)
                for start in range(0, rows, len(block)):
                    copy[start : start + len(block)] = block[: rows - start]
            else:
                large.create_dataset(name, data=values, dtype=dataset.dtype)


def show_time(label: str, *arguments: str) -> None:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: python {' '.join(arguments)}")
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
    print(f"{label:32}{cpu:7.1f} s CPU{wall:7.1f} s wall{usage.ru_maxrss / 1024:7.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the out of a finished run")
    parser.add_argument("out", type=Path, help="a folder with room for some gigabytes")
    parser.add_argument("--loci", type=int, default=300_000)
    arguments = parser.parse_args()
    out = arguments.out
    if not (out / "results.h5").exists():
        out.mkdir(parents=True, exist_ok=True)
        tile(arguments.source / "results.h5", out / "results.h5", arguments.loci)

    for command in ("report", "plot locus=locus0", "export"):
        show_time(command, "-m", "phyloacc_gpu", *command.split(), f"out='{out}'", "overwrite=true")
    with h5py.File(out / "results.h5") as file:
        tips, random = file["tip"].asstr()[:], np.random.default_rng(1)
    rows = (f"{tip},{int(random.random() < 0.1)},{random.random()}\n" for tip in tips)
    (table := out / "traits.csv").write_text("species,flag,number\n" + "".join(rows))
    for traits in ("traits=flag", "traits=[flag,number]"):
        show_time(traits, "-m", "phyloacc_gpu", "traits", traits, f"table='{table}'", f"out='{out}'", "overwrite=true")
    show_time("open_results().loci()", "-c", f"import phyloacc_gpu; phyloacc_gpu.open_results({str(out)!r}).loci()")
    show_time("pandas.read_csv", "-c", f"import pandas; pandas.read_csv({str(out / 'loci.tsv')!r}, sep='\\t')")
    print(f"report.html: {(out / 'report.html').stat().st_size / 1e6:.1f} MB")
    print(f"export: {sum(path.stat().st_size for path in (out / 'export').rglob('*')) / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
