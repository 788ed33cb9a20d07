"""Times every command and reader as a process, on a tiny, a usual and a ten-times input. Prints a Markdown table."""

import argparse
import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from inputs import Inputs
from programs import PROGRAMS

PATIENCE = 120

# Each group starts with the command that sets the scene for the others.
OFFLINE = [
    ["lim-agent import lshosts.txt lsload.txt"],
    ["lim-agent import wide.csv", "sched match wide", "shmtool hosts --json", "shmtool export", "loadstone lsload -l"],
    [
        "lim-agent import hosts.csv",
        *(f"sched match {name}" for name in "usual orders arithmetic strings serials names long".split()),
        *(f"sched plan {name}" for name in "jobs backlog lists".split()),
        *(f"shmtool {words}" for words in ["hosts", "host r0n1", "resources", "check", "segments"]),
        "shmtool hosts -R 'f1 && mem > 9000'",
        "shmtool normalize 'f1 && (mem > 9000)'",
        "shmtool explain 'f1 && mem > 1TB && ut < 0' --hosts",
        "shmtool sql 'SELECT os, sum(mem) FROM hosts GROUP BY os'",
        *(f"loadstone {words}" for words in ["lshosts -w", "lsload", "lsload -json -o '*'", "lsinfo"]),
    ],
    ["sched simulate log.swf", "sched simulate lsb.acct --processors 2048"],
]
BEFORE_START = ["lsadmin ckconfig", "badmin ckconfig"]
LIVE = [
    "lsid",
    "lsclusters",
    "lsadmin reconfig",
    "bsub -pack pack",
    "bsub -K true",
    *("bjobs 1", "bjobs -l 1", "bjobs", "bjobs -p", "bjobs -J j7", "bjobs -json -o 'jobid stat'", "bhist"),
    *("bhosts", "bqueues", "bparams", "badmin showstatus", "badmin reconfig", "badmin hclose r0n1"),
    *(f"shmtool {name}" for name in ("buckets", "patterns", "cycle")),
    *("bstop 0", "bresume 0", "bkill 0", "bacct"),
]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Bench:
    def __init__(self, folder: Path, only: str) -> None:
        self.folder, self.only = folder, only
        self.costs: dict[str, Cost] = {}
        path = f"{PROGRAMS}:{folder}/site/bin:{os.environ['PATH']}"
        self.environment = {**os.environ, "PATH": path, "LOADSTONE_CLUSTER": folder.name}
        self.environment.pop("LSF_ENVDIR", None)

    def run(self, line: str) -> Cost:
        """Peak memory is GNU time's: a child of this process would inherit our own."""
        words, start = ["time", "--format=%M", "timeout", str(PATIENCE), *shlex.split(line)], time.perf_counter()
        done = subprocess.run(
            words, cwd=self.folder, env=self.environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        if done.returncode not in (0, 124):
            sys.exit(f"{line}: {done.stderr[-2000:]}")
        return Cost(time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024)

    def time(self, line: str, repeats: bool = True) -> None:
        """The best of three, where that is quick and the command changes nothing."""
        cost = self.run(line)
        self.costs[line] = min([cost, *(self.run(line) for _ in range(2 if repeats and cost.seconds < 1 else 0))])
        print(line, duration(self.costs[line].seconds), file=sys.stderr)

    def offline(self) -> None:
        for group in OFFLINE:
            chosen = [line for line in group[1:] if self.only in line]
            for line in [group[0], *chosen] if chosen or self.only in group[0] else []:
                self.time(line)

    @contextlib.contextmanager
    def cluster(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        words = ["loadstone", "up", "site"]
        with subprocess.Popen(
            words, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as up:
            try:
                assert up.stdout and up.stdout.readline()
                self.costs[name] = Cost(time.perf_counter() - start, 0)
                yield
            finally:
                up.terminate()

    def live(self, inputs: Inputs) -> None:
        self.run(f"loadstone init site --cluster {self.folder.name}")
        inputs.configure(self.folder / "site/conf")
        self.environment["LSF_ENVDIR"] = str(self.folder / "site/conf")
        for line in BEFORE_START:
            self.time(line)
        for name, lines in [("loadstone up", LIVE[:5]), ("loadstone up, with the backlog", LIVE[5:])]:
            with self.cluster(name):
                for line in lines:
                    self.time(line, repeats=line.split()[0] not in ("bsub", "bstop", "bresume", "bkill"))


def duration(seconds: float) -> str:
    if seconds >= PATIENCE:
        return f"over {PATIENCE} s"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def measure(size: int, only: str) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory(prefix="bench") as scratch:
        bench, inputs = Bench(Path(scratch), only), Inputs(Path(scratch), size)
        try:
            if only != "live":
                bench.offline()
                bench.run("shmtool remove")
            if only in ("", "live"):
                bench.live(inputs)
        finally:
            subprocess.run(["shmtool", "remove"], env=bench.environment, capture_output=True)
        return bench.costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 10_000, 100_000], help="numbers of hosts")
    parser.add_argument("--only", default="", help="`live`, or a part of the offline commands to time")
    arguments = parser.parse_args()
    columns = [measure(size, arguments.only) for size in arguments.sizes]
    print("| command |", *(f"{size:,} |" for size in arguments.sizes), "peak MB |")
    print("|---" * (len(columns) + 2) + "|")
    for line, largest in columns[-1].items():
        times = (f"{duration(column[line].seconds)} |" for column in columns)
        print(f"| `{line}` |", *times, f"{largest.megabytes:.0f} |" if largest.megabytes else "|")


if __name__ == "__main__":
    main()
