"""A live cluster on loopback in which everything keeps changing. Fails if memory, segments, files or cycles grow."""

import argparse
import contextlib
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import deque
from pathlib import Path

from programs import PROGRAMS

MEMBERS = 6
SAMPLES = 20
MOST_GROWTH = 1.25
ELIM = '#!/bin/sh\nwhile echo "1 token t$$.$((n += 1))"; do sleep 0.2; done\n'

Process = subprocess.Popen[bytes]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder, self.conf, self.metrics_port = folder, folder / "conf", free_port()
        self.members: deque[tuple[str, Process]] = deque()
        self.random, self.joined, self.cycles = random.Random(1), 0, (0.0, 0.0)
        init = [str(PROGRAMS / "loadstone"), "init", str(folder), "--cluster", folder.name, "--slots", "2"]
        subprocess.run(init, check=True, capture_output=True)
        settings = [f"LOADSTONE_{name}_ADDRESS=127.0.0.1" for name in ("MASTER", "LISTEN")]
        settings += [f"LSF_LIM_PORT={free_port()}", f"LOADSTONE_METRICS_ADDRESS=127.0.0.1:{self.metrics_port}"]
        with (self.conf / "lsf.conf").open("a") as file:
            file.write("\n".join([*settings, "LSF_DYNAMIC_HOST_TIMEOUT=5s\n"]))
        (self.conf / "elims/elim.token").write_text(ELIM)
        (self.conf / "elims/elim.token").chmod(0o755)
        self.shared = (self.conf / "lsf.shared").read_text()
        self.declare("first")
        self.master = self.start(["lim-agent", "run", "--interval", "0.5"])
        self.scheduler = self.start(["sched", "run"])
        while self.scheduler.poll() is None and not any(Path("/dev/shm").glob(f"loadstone.{folder.name}@*.b-sched")):
            time.sleep(0.01)

    def environment(self, host: str = "") -> dict[str, str]:
        """Each other host has names of its own in /dev/shm, as it would on a machine of its own."""
        return {**os.environ, "LSF_ENVDIR": str(self.conf), "LOADSTONE_CLUSTER": f"{self.folder.name}{host}"}

    def start(self, words: list[str], host: str = "") -> Process:
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen([PROGRAMS / words[0], *words[1:]], env=self.environment(host), stderr=log)

    def call(self, *words: str) -> str:
        line = [str(PROGRAMS / "loadstone"), *words]
        done = subprocess.run(line, env=self.environment(), capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{' '.join(words)}: {done.stderr}{(self.folder / 'log').read_text()[-2000:]}")
        return done.stdout

    def declare(self, flag: str) -> None:
        rows = f"token String 1 () (Changes)\n{flag} Boolean () () (Comes and goes)\nEnd Resource"
        (self.conf / "lsf.shared").write_text(self.shared.replace("End Resource", rows))

    def reconfigure(self) -> None:
        self.declare(f"flag{self.joined}")
        self.call("lsadmin", "reconfig", "-f")
        self.call("badmin", "reconfig")

    def join(self) -> None:
        self.joined += 1
        host = f"node{self.joined}"
        self.call("enroll", host)
        self.members.append((host, self.start(["lim-agent", "run", "--host", host, "--interval", "0.5"], host)))

    def leave(self) -> None:
        host, agent = self.members.popleft()
        self.call("badmin", "hclose", host)
        while self.call("bhosts", "-noheader", "-o", "njobs", host).strip() != "0":
            time.sleep(0.05)
        agent.terminate()
        agent.wait()
        self.call("badmin", "hopen", host)
        self.call("revoke", host)

    def submit(self) -> None:
        """Most of them need a bucket that no job has needed before."""
        for _ in range(10):
            needs = f"select[token != x{self.random.randrange(10**9)}] rusage[mem={self.random.randrange(1, 50)}]"
            self.call("bsub", "-n", self.random.choice("1114"), "-W", "1", "-R", needs, "sleep", "0.1")

    def metrics(self) -> dict[str, float]:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.metrics_port}/metrics") as page:
            rows = (line.split() for line in page.read().decode().splitlines() if not line.startswith("#"))
            return {name.removeprefix("loadstone_"): float(value) for name, value in rows}

    def sample(self) -> dict[str, float]:
        figures = {}
        for name, daemon in [("agent", self.master), ("scheduler", self.scheduler)]:
            status = Path(f"/proc/{daemon.pid}/status").read_text()
            figures[f"{name} MB"] = int(status.split("VmRSS:")[1].split()[0]) / 1024
            figures[f"{name} descriptors"] = len(os.listdir(f"/proc/{daemon.pid}/fd"))
        sizes = []
        for path in Path("/dev/shm").glob(f"loadstone.{self.folder.name}@*"):
            with contextlib.suppress(FileNotFoundError):
                sizes.append(path.stat().st_size)
        metrics, (seconds, count) = self.metrics(), self.cycles
        self.cycles = (metrics["cycle_seconds_total"], metrics["cycles_total"])
        cycle = 1000 * (self.cycles[0] - seconds) / (self.cycles[1] - count)
        return figures | {"segments": len(sizes), "segments KB": sum(sizes) / 1024, "cycle ms": cycle}

    def stop(self) -> None:
        for daemon in [*(agent for _, agent in self.members), self.scheduler, self.master]:
            daemon.terminate()
            daemon.wait()
        for host in ["", *(f"node{number}" for number in range(1, self.joined + 1))]:
            subprocess.run([PROGRAMS / "shmtool", "remove"], env=self.environment(host), capture_output=True)


def churn(cluster: Cluster, seconds: float) -> list[dict[str, float]]:
    samples: list[dict[str, float]] = []
    start = time.monotonic()
    while len(samples) < SAMPLES:
        cluster.join()
        for _ in range(3):
            cluster.submit()
            time.sleep(1)
        if len(cluster.members) > MEMBERS:
            cluster.leave()
        if cluster.joined % 5 == 0:
            cluster.reconfigure()
        if time.monotonic() - start > seconds * (1 + len(samples)) / SAMPLES:
            samples.append(cluster.sample())
            print({name: round(figure, 2) for name, figure in samples[-1].items()}, file=sys.stderr)
    cluster.call("bsub", "-K", "-n", "4", "true")
    print(f"{cluster.joined} hosts joined; {cluster.metrics()['jobs_completed_total']:.0f} jobs finished")
    assert not cluster.call("bjobs", "-a", "-noheader", "-o", "stat").count("EXIT")
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    seconds = 60 * parser.parse_args().minutes
    with tempfile.TemporaryDirectory(prefix="bench") as folder:
        cluster = Cluster(Path(folder))
        try:
            samples = churn(cluster, seconds)
        finally:
            cluster.stop()
    growths = []
    print("| | second quarter | last quarter |\n|---|---|---|")
    for name in samples[0]:
        early, late = (statistics.median(sample[name] for sample in samples[at : at + 5]) for at in (5, 15))
        growths.append(late / early)
        print(f"| {name} | {early:.3g} | {late:.3g} |")
    sys.exit(max(growths) > MOST_GROWTH)


if __name__ == "__main__":
    main()
