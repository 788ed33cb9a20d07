"""Replays of public logs from the Parallel Workloads Archive. Give the folder that holds them."""

import argparse
import gzip
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from programs import PROGRAMS

TORUS = "--topology torus:8x12x12"


def replay(log: Path, options: str) -> list[dict[str, Any]]:
    command = [str(PROGRAMS / "sched"), "simulate", str(log), "--json", *options.split()]
    return [json.loads(line) for line in subprocess.run(command, check=True, capture_output=True).stdout.splitlines()]


def show(log: Path, options: str, keys: str) -> None:
    print(log.name, options)
    for run in replay(log, options):
        print(" ", {key: round(run[key], 3) if isinstance(run[key], float) else run[key] for key in keys.split()})


def ten_times(log: Path) -> str:
    """The log's jobs ten times over, each copy after the one before."""
    lines = log.read_text().splitlines()
    jobs = [line.split() for line in lines if line.strip() and not line.startswith(";")]
    span = max(int(job[1]) for job in jobs)
    copies = [" ".join([job[0], str(int(job[1]) + copy * span), *job[2:]]) for copy in range(10) for job in jobs]
    return "\n".join([line for line in lines if line.startswith(";")] + copies)


def with_a_limit(line: str) -> str:
    """A job that has no run limit gets its run time as one."""
    job = line.split()
    if line.startswith(";") or not job or int(job[8]) > 0:
        return line
    return " ".join([*job[:8], str(max(1, int(job[3]))), *job[9:]])


def policies(folder: Path, kth: Path, atlas: Path) -> None:
    keys = "job_order depth mean_bounded_slowdown max_wait max_response"
    for log in (kth, atlas):
        show(log, "--depth 1,4 --job-order arrival,short-first", keys)
    show(kth, "--policy fifo,first-fit", f"policy {keys}")
    for log in sorted(folder.glob("*.swf*")):
        show(log, "", "jobs skipped jobs_per_second")
    with tempfile.TemporaryDirectory() as scratch:
        longer = Path(scratch, "longer.swf")
        longer.write_text(ten_times(kth))
        ratios = [replay(kth, "")[0]["jobs_per_second"] / replay(longer, "")[0]["jobs_per_second"] for _ in range(3)]
    print(f"time per job, ten times as long a log over the base: {statistics.median(ratios):.2f}")


def shapes(atlas: Path) -> None:
    keys = "shape shape_choice depth jobs mean_wait utilization makespan_over_bound"
    keys += " hosts_lost_to_slack shared_links io_hops"
    choices = f"{TORUS} --shape convex:slack=25 --shape-choice best,first --depth 3,4,5"
    each = "none contiguous convex convex:slack=25 convex:slack=25:relax=60 convex:slack=100 convex:io=1:slack=100"
    kinds = f"{TORUS} --io-every 2x2x1 --shape {each.replace(' ', ' --shape ')}"
    for options in (choices, f"{kinds} --first 8000", f"{kinds} --first 1000 --at-once"):
        show(atlas, options, keys)
    with tempfile.TemporaryDirectory() as scratch:
        limited = Path(scratch, "limited.swf")
        limited.write_text("\n".join(map(with_a_limit, gzip.decompress(atlas.read_bytes()).decode().splitlines())))
        show(limited, choices, keys)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=["policies", "shapes"])
    arguments = parser.parse_args()
    kth, atlas = (next(arguments.folder.glob(name)) for name in ("KTH*", "LLNL-Atlas*"))
    if arguments.part == "policies":
        policies(arguments.folder, kth, atlas)
    else:
        shapes(atlas)


if __name__ == "__main__":
    main()
