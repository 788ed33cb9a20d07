"""Real jobs on two slots, beside HyperQueue. Needs `pip install hyperqueue`."""

import contextlib
import io
import json
import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from hyperqueue.client import Client
from hyperqueue.cluster import LocalCluster, WorkerConfig
from hyperqueue.job import Job

from programs import PROGRAMS

JOBS = 2000
BACKLOG = 500_000
ROUNDS = 7
CLOCK = ["date", "+%s.%N"]
QUEUES = "".join(
    f"Begin Queue\nQUEUE_NAME = {name}\nPRIORITY = {priority}\nEnd Queue\n"
    for name, priority in [("normal", 30), ("other", 30)]
)


class Loadstone:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        subprocess.run([PROGRAMS / "loadstone", "init", folder, "--slots", "2"], check=True, capture_output=True)
        next(folder.glob("conf/lsbatch/*/configdir/lsb.queues")).write_text(QUEUES)
        self.environment = {**os.environ, "LSF_ENVDIR": str(folder / "conf")}
        self.agent = self.start("lim-agent")
        self.scheduler = self.start("sched")
        while self.call("bhosts", "-noheader", "-o", "status", check=False) != "ok\n":
            time.sleep(0.05)

    def start(self, daemon: str) -> "subprocess.Popen[bytes]":
        return subprocess.Popen([PROGRAMS / daemon, "run"], env=self.environment, stderr=subprocess.DEVNULL)

    def call(self, command: str, *words: str, check: bool = True) -> str:
        line = [str(self.folder / "bin" / command), *words]
        return subprocess.run(
            line, env=self.environment, cwd=self.folder, check=check, capture_output=True, text=True
        ).stdout

    def seconds(self, command: str, *words: str) -> float:
        start = time.perf_counter()
        self.call(command, *words)
        return time.perf_counter() - start

    def array(self) -> float:
        return self.seconds("bsub", "-K", "-J", f"a[1-{JOBS}]", "true")

    def pack(self) -> float:
        (self.folder / "pack").write_text("true\n" * JOBS)
        start = time.perf_counter()
        last = self.call("bsub", "-pack", "pack").split("<")[-2].split(">")[0]
        self.call("bsub", "-K", "-w", last, "true")
        return time.perf_counter() - start

    def latency(self) -> float:
        output = self.folder / "clock"
        line = [str(self.folder / "bin/bsub"), "-oo", str(output), *CLOCK]
        quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        start = time.time()
        os.waitpid(os.posix_spawn(line[0], line, self.environment, file_actions=quiet), 0)
        time.sleep(0.1)
        return float(output.read_text().split("follows:")[1].split()[0]) - start

    def polled(self) -> float:
        """An array while `bjobs` lists it, started 50 times a second."""
        done = threading.Event()
        line = [str(self.folder / "bin/bjobs"), "-q", "normal"]
        quiet = [(os.POSIX_SPAWN_OPEN, file, os.devnull, os.O_WRONLY, 0) for file in (1, 2)]

        def poll() -> None:
            start = time.perf_counter()
            calls: list[int] = []
            while not done.wait(start + len(calls) / 50 - time.perf_counter()):
                calls.append(os.posix_spawn(line[0], line, self.environment, file_actions=quiet))
            assert all(os.waitpid(call, 0)[1] == 0 for call in calls)

        poller = threading.Thread(target=poll)
        poller.start()
        seconds = self.array()
        done.set()
        poller.join()
        return seconds

    def fill(self) -> float:
        """Single jobs that are ahead of any later ones and never fit, in 10,000 buckets. Times 100,000 of them."""
        lines = (f"-q other -R 'ncpus > {10_000 + job % 10_000}' true\n" for job in range(100_000))
        (self.folder / "pack").write_text("".join(lines))
        return statistics.median(self.seconds("bsub", "-pack", "pack") for _ in range(BACKLOG // 100_000))

    def restart(self) -> float:
        self.scheduler.kill()
        self.scheduler.wait()
        self.scheduler = self.start("sched")
        return self.seconds("bsub", "-K", "true")

    def megabytes(self) -> float:
        status = Path(f"/proc/{self.scheduler.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1024


@contextlib.contextmanager
def loadstone() -> Iterator[Loadstone]:
    with tempfile.TemporaryDirectory() as folder:
        cluster = Loadstone(Path(folder))
        try:
            yield cluster
        finally:
            for daemon in (cluster.scheduler, cluster.agent):
                daemon.terminate()
                daemon.wait()
            subprocess.run([PROGRAMS / "shmtool", "remove"], env=cluster.environment, check=True, capture_output=True)


def hyperqueue(client: Client, count: int) -> float:
    """From the submission to the start of a task that follows so many others. Its own wait looks once a second."""
    with tempfile.NamedTemporaryFile("r") as output, contextlib.redirect_stderr(io.StringIO()):
        job = Job()
        tasks = [job.program(["true"], stdout=None, stderr=None) for _ in range(count)]
        job.program(CLOCK, stdout=output.name, stderr=None, deps=tasks)
        start = time.time()
        submitted = client.submit(job)
        if count == 0:
            time.sleep(0.1)
        client.wait_for_jobs([submitted])
        return float(output.read()) - start


def xargs() -> float:
    start = time.perf_counter()
    subprocess.run(["xargs", "-P2", "-n1", "true"], input=b"x\n" * JOBS, check=True)
    return time.perf_counter() - start


def medians(rounds: int, *contenders: Callable[[], float]) -> list[float]:
    """They take turns, so that a noisy moment hits them all."""
    times = [[contender() for contender in contenders] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def main() -> None:
    report: dict[str, float] = {}
    with loadstone() as empty, LocalCluster(worker_config=WorkerConfig(cores=2)) as other:
        client = other.client()
        array, pack, theirs, bare = medians(ROUNDS, empty.array, empty.pack, lambda: hyperqueue(client, JOBS), xargs)
        rates = {"array": array, "pack": pack, "hyperqueue": theirs, "xargs": bare}
        report |= {f"{name}_jobs_per_s": JOBS / seconds for name, seconds in rates.items()}
        report |= {"array_times_hyperqueue": theirs / array, "pack_times_hyperqueue": theirs / pack}
        ours, theirs = medians(41, empty.latency, lambda: hyperqueue(client, 0))
        report |= {"start_ms": ours * 1e3, "hyperqueue_start_ms": theirs * 1e3, "start_over_hyperqueue": ours / theirs}
    with loadstone() as empty, loadstone() as full:
        report["pack_of_100000_s"] = full.fill()
        alone, behind, polled = medians(ROUNDS, empty.array, full.array, full.polled)
        report |= {"with_backlog_over_none": behind / alone, "polled_too_over_none": polled / alone}
        report |= {"bjobs_all_s": full.seconds("bjobs", "-u", "all"), "scheduler_mb": full.megabytes()}
        report |= {"restart_s": full.restart(), "scheduler_mb_after_restart": full.megabytes()}
    print(json.dumps({name: round(figure, 2) for name, figure in report.items()}, indent=1))


if __name__ == "__main__":
    main()
