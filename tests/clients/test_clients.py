"""Unmodified LSF clients do real work on `loadstone up`, with failures and cancellation.

pip install -r tests/clients/requirements.txt; cargo build; pytest tests/clients
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path

import pytest

PROGRAMS = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parents[2] / "target")) / "debug"


@pytest.fixture(autouse=True)
def cluster(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LOADSTONE_CLUSTER", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    monkeypatch.setenv("LSF_ENVDIR", str(tmp_path / "farm/conf"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'farm/bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    with subprocess.Popen([PROGRAMS / "loadstone", "up", "farm", "--slots", "2"], stdout=subprocess.PIPE) as up:
        assert up.stdout and b"is up" in up.stdout.readline()
        try:
            yield
            eventually(lambda: not states())
        finally:
            subprocess.run(["bkill", "-s", "KILL", "0"], capture_output=True, check=False)
            up.terminate()


def states(*options: str) -> list[str]:
    listing = subprocess.run(["bjobs", "-noheader", "-o", "stat", *options], capture_output=True, text=True, check=True)
    return listing.stdout.split()


def eventually(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, states("-a")
        time.sleep(0.1)


def test_dask_computes_on_workers_and_cancels_them() -> None:
    from dask_jobqueue import LSFCluster
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LSFCluster(cores=1, memory="1GB", walltime="00:10", log_directory="logs", scheduler_options=options) as workers,
        Client(workers) as client,
    ):
        workers.scale(jobs=3)
        client.wait_for_workers(2, timeout=120)
        assert sorted(states()) == ["PEND", "RUN", "RUN"]
        assert sum(client.gather(client.map(lambda number: number * number, range(100)))) == 328350
        assert len(set(client.run(lambda: os.environ["LSB_JOBID"]).values())) == 2
        with pytest.raises(ZeroDivisionError):
            client.submit(lambda: 1 / 0).result()


SNAKEFILE = """
rule joined:
    input: "a.part", "b.part"
    output: "joined"
    shell: "cat {input} > {output}"
rule part:
    output: "{name}.part"
    resources: mem_mb=500, runtime=5
    shell: "echo {wildcards.name} $LSB_QUEUE > {output}"
rule broken:
    output: "broken"
    shell: "exit 3"
rule endless:
    output: "endless"
    shell: "touch started; sleep 600"
"""


def test_snakemake_runs_fails_and_cancels() -> None:
    Path("Snakefile").write_text(SNAKEFILE)
    snakemake = ["snakemake", "--executor", "lsf", "--jobs", "2", "--seconds-between-status-checks", "1"]
    subprocess.run([*snakemake, "--keep-going", "joined", "broken"], check=False, timeout=400)
    assert Path("joined").read_text() == "a normal\nb normal\n"
    assert sorted(states("-a")) == ["DONE", "DONE", "DONE", "EXIT"]
    with subprocess.Popen([*snakemake, "endless"]) as running:
        eventually(Path("started").exists)
        running.send_signal(signal.SIGINT)
    eventually(lambda: states("-a")[4:] == ["EXIT"])


TOIL_FLOW = """
import pathlib, sys, time
from toil.common import Toil
from toil.job import Job

def step(job, kind):
    if kind == "good":
        return job.addChildJobFn(step, "last", memory="500M", disk="1M", cores=1).rv()
    if kind == "endless":
        pathlib.Path(sys.argv[0]).with_name("started").touch()
        time.sleep(600)
    return {"last": 42}[kind]

if __name__ == "__main__":
    options = Job.Runner.getDefaultOptions("store-" + sys.argv[1])
    options.batchSystem, options.retryCount, options.statePollingWait, options.disableProgress = "lsf", 0, 1, True
    with Toil(options) as toil:
        print(toil.start(Job.wrapJobFn(step, sys.argv[1], memory="500M", disk="1M", cores=1)))
"""


def test_toil_runs_fails_and_cancels() -> None:
    pytest.importorskip("toil")
    Path("flow.py").write_text(TOIL_FLOW.replace("sys.argv[0]", repr(str(Path.cwd() / "flow.py"))))
    flow = [sys.executable, "flow.py"]
    assert subprocess.run([*flow, "good"], check=True, stdout=subprocess.PIPE, timeout=300).stdout == b"42\n"
    assert b"FailedJobs" in subprocess.run([*flow, "bad"], check=False, stderr=subprocess.PIPE, timeout=300).stderr
    with subprocess.Popen([*flow, "endless"]) as running:
        eventually(Path("started").exists)
        running.send_signal(signal.SIGINT)
    eventually(lambda: states("-a")[-1] == "EXIT")


def test_psij_runs_fails_and_cancels() -> None:
    psij = pytest.importorskip("psij")
    from psij.executors.batch.lsf import LsfExecutorConfig

    config = LsfExecutorConfig(work_directory=Path.cwd(), initial_queue_polling_delay=1, queue_polling_interval=1)
    executor = psij.JobExecutor.get_instance("lsf", config=config)
    good, bad, endless = (
        psij.Job(psij.JobSpec("/bin/sh", ["-c", line], directory=Path.cwd(), environment={"WORD": "hello"}))
        for line in ["echo $WORD > said", "exit 3", "touch started; sleep 600"]
    )
    patience = timedelta(seconds=30)
    for job in (good, bad, endless):
        executor.submit(job)
    assert (good.wait(patience).state, bad.wait(patience).exit_code) == (psij.JobState.COMPLETED, 3)
    assert Path("said").read_text() == "hello\n"
    eventually(Path("started").exists)
    endless.cancel()
    assert endless.wait(patience).final
    assert states("-a") == ["DONE", "DONE", "EXIT"]


def test_parsl_runs_fails_and_cancels() -> None:
    parsl = pytest.importorskip("parsl")
    from parsl.app.errors import BashExitFailure
    from parsl.providers import LSFProvider

    executor = parsl.HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=LSFProvider())
    with parsl.load(parsl.Config(executors=[executor], initialize_logging=False)):
        shell = parsl.bash_app(lambda line: line)
        assert shell('test -n "$LSB_JOBID"').result(timeout=120) == 0
        with pytest.raises(BashExitFailure):
            shell("exit 3").result(timeout=120)
        assert states() == ["RUN"]
