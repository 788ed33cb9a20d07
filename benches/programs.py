"""The release programs, run on a farm and timed from outside."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from farm import TOP, Farm

PROGRAMS = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parent.parent / "target")) / "release"


class Timing(NamedTuple):
    cycle_s: float
    process_s: float
    answers: list[tuple[int, list[str]]]


@dataclass
class Cluster:
    name: str
    requests: Path

    def match_command(self, threads: int, repeat: int) -> list[str]:
        options = f"--cluster {self.name} --json --top {TOP} --threads {threads} --repeat {repeat}"
        return [str(PROGRAMS / "sched"), "match", str(self.requests), *options.split()]

    def time_match(self, threads: int, cycles: int) -> Timing:
        """A cycle's time is what `cycles` more of them add to the process."""
        seconds = []
        for repeat in (1, 1 + cycles):
            start = time.perf_counter()
            done = subprocess.run(self.match_command(threads, repeat), check=True, stdout=subprocess.PIPE)
            seconds.append(time.perf_counter() - start)
        answers = [(row["count"], row["hosts"]) for row in map(json.loads, done.stdout.splitlines())]
        return Timing((seconds[1] - seconds[0]) / cycles, seconds[0], answers)

    def peak_megabytes(self, threads: int) -> float:
        """Measured by GNU time: a child of this process would inherit our own peak."""
        command = ["time", "--format=%M", *self.match_command(threads, 1)]
        done = subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        return int(done.stderr) / 1024


@contextmanager
def imported(farm: Farm) -> Iterator[Cluster]:
    with tempfile.TemporaryDirectory(prefix="bench") as scratch:
        folder = Path(scratch)
        farm.write(folder)
        choice = ["--cluster", folder.name]
        subprocess.run(
            [PROGRAMS / "lim-agent", "import", folder / "hosts.csv", *choice], check=True, capture_output=True
        )
        try:
            yield Cluster(folder.name, folder / "requests.txt")
        finally:
            subprocess.run([PROGRAMS / "shmtool", "remove", *choice], check=True, capture_output=True)
