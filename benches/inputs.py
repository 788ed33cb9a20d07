"""Seeded inputs of any size for doors.py. They are unlike farm.py's, on which the matcher was tuned."""

import random
from collections.abc import Callable, Iterable
from pathlib import Path

BOOLEANS = 1000
INDICES = 200
LOAD = ["r15s", "r1m", "r15m", "ut", "pg", "io", "ls", "it", "tmp", "swp", "mem"]


class Inputs:
    """Files in `folder` for `size` hosts and as many requirements."""

    def __init__(self, folder: Path, size: int) -> None:
        self.folder, self.size, self.r = folder, size, random.Random(size)
        self.hosts = [f"r{host // 40}n{host % 40}" for host in range(size)]
        for part in (self.inventories, self.requirements, self.jobs, self.logs):
            part()

    def write(self, name: str, lines: Iterable[str]) -> None:
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines))

    def each(self, name: str, line: Callable[[], str], times: int = 1) -> None:
        self.write(name, (line() for _ in range(self.size * times)))

    def load(self) -> list[str]:
        r = self.r
        queues = [f"{r.uniform(0, 48):.1f}" for _ in range(3)]
        counts = [r.randrange(most) for most in (9, 4000, 3, 999, 400_000, 30_000, 190_000)]
        return [*queues, f"{r.randrange(100)}%", *map(str, counts)]

    def serial(self) -> str:
        return f"SN{self.r.randrange(self.size):07}"

    def inventories(self) -> None:
        r, hosts = self.r, self.hosts

        def row(number: int, host: str) -> str:
            static = f"T{r.randrange(3)},M{r.randrange(30)},48,192000,{r.randrange(49)},os{r.randrange(12)}"
            flags = " ".join(f"f{flag}" for flag in range(10) if r.random() < 0.4 or number == 0)
            return f"{host},{static},SN{number:07},{','.join(self.load())},{flags}"

        def wide_row(number: int, host: str) -> str:
            flags = r.sample(range(BOOLEANS), 50) if number else range(BOOLEANS)
            return f"{host},{','.join(map(str, r.choices(range(1000), k=INDICES)))},{' '.join(f'f{f}' for f in flags)}"

        header = f"host,type,model,ncpus,maxmem,slots,os,serial,{','.join(LOAD)},resources"
        self.write("hosts.csv", [header, *map(row, range(self.size), hosts)])
        header = f"host,{','.join(f'x{index}:dynamic' for index in range(INDICES))},resources"
        self.write("wide.csv", [header, *map(wide_row, range(self.size), hosts)])
        header = "HOST_NAME type model cpuf ncpus maxmem maxswp server RESOURCES"
        self.write("lshosts.txt", [header, *(f"{host} T1 M2 60.0 48 187.5G 4G Yes (f1 f2)" for host in hosts)])
        header = f"HOST_NAME status {' '.join(LOAD)}"
        self.write("lsload.txt", [header, *(f"{host} ok {' '.join(self.load())}" for host in hosts)])

    def usual(self) -> str:
        r = self.r
        return f"type == T{r.randrange(3)} && mem > {r.randrange(150_000)} && f{r.randrange(10)} && ut < 0.9"

    def requirements(self) -> None:
        r = self.r
        orders = [":".join(r.choice(["", "-"]) + key for key in r.sample(LOAD, 3)) for _ in range(500)]

        def wide() -> str:
            (a, b, c), (f, g, h) = r.sample(range(INDICES), 3), r.sample(range(BOOLEANS), 3)
            return (
                f"select[x{a} > {r.randrange(900)} && x{b} < {r.randrange(900)} && (f{f} || f{g}) && !f{h}] order[x{c}]"
            )

        self.each("usual", self.usual)
        self.each("orders", lambda: f"select[{self.usual()}] order[{r.choice(orders)}]")
        self.each("wide", wide)
        self.each(
            "arithmetic", lambda: f"mem > ncpus * {r.randrange(4000)} && (tmp + swp) / 2 > {r.randrange(200_000)}"
        )
        self.each("strings", lambda: f"(os == os{r.randrange(12)} || model >= M{r.randrange(30)}) && {self.usual()}")
        self.each("serials", lambda: f"serial == {self.serial()} || serial > {self.serial()}")
        self.each("names", lambda: " || ".join(f"hname == {host}" for host in r.choices(self.hosts, k=8)))
        self.write("long", [" && ".join(f"hname != {host}" for host in self.hosts)])

    def jobs(self) -> None:
        r = self.r

        def job() -> str:
            slots, minutes = r.choice([1, 1, 1, 4, 16, 96]), r.choice([10, 60, 720])
            return f"-n {slots} -W {minutes} -R 'select[{self.usual()}] rusage[mem={r.choice([2, 8, 30])}G]' ./run"

        kinds = [job() for _ in range(self.size)]
        self.write("jobs", kinds)
        self.write("backlog", kinds * 10)
        lists = [" ".join(r.choices(self.hosts, k=500)) for _ in range(1 + self.size // 100)]
        self.write("lists", (f"-n 4 -m '{hosts}' ./run" for hosts in lists))
        self.each("pack", lambda: f"-J j{r.randrange(999)} -R 'ncpus > {10_000 + r.randrange(self.size)}' true", 10)

    def logs(self) -> None:
        r, clock, swf, acct = self.r, 1_700_000_000, ["; MaxProcs: 2048"], []
        for number in range(1, 3 * self.size):
            clock += r.randrange(190)
            slots, seconds = 2 ** r.randrange(9), 1 + int(r.expovariate(1 / 2800))
            swf.append(f"{number} {clock} 0 {seconds} {slots} -1 -1 {slots} {3 * seconds} -1 1 1 1 -1 1 -1 -1 -1")
            times = f"{clock + seconds} {number} 1000 0 {slots} {clock} 0 0 {clock}"
            acct.append(f'"JOB_FINISH" "10.1" {times} "u" "normal" ""' + ' "" 0' * 30)
        self.write("log.swf", swf)
        self.write("lsb.acct", acct)

    def configure(self, conf: Path) -> None:
        """Lists every host in a cluster's files, each with a row and a rack of its own."""
        cluster = next(conf.glob("lsf.cluster.*"))
        rows = "".join(f"{host} ! ! 1 ()\n" for host in self.hosts)
        cluster.write_text(cluster.read_text().replace("End Host", f"{rows}End Host"))
        racks = (f"rack{at} ({' '.join(self.hosts[at : at + 40])})" for at in range(0, self.size, 40))
        lines = ["Begin Host", "HOST_NAME MXJ", *(f"{host} 48" for host in self.hosts), "End Host"]
        lines += ["Begin HostGroup", "GROUP_NAME GROUP_MEMBER", *racks, "End HostGroup"]
        next(conf.glob("lsbatch/*/configdir/lsb.hosts")).write_text("\n".join(lines))
