#!/usr/bin/env python3
"""Time DuckDB and SQLite on the same match as `sched match`, one thread each, checking every answer. Prints JSON.

Loading is not timed. SQLite answers a query per bucket, with indexes on the common terms. DuckDB answers `typical`
buckets in one join, its best form; `varied` ones fit no single join, so it too gets a query per bucket.
Queries per bucket are timed on the first 500 buckets, and scaled.
"""

import json
import sqlite3
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb

from farm import MORE_IS_BETTER, TOP, Answer, Farm, Request, Test, farm_options, generate
from programs import imported

SAMPLE = 500


def order_by(order: tuple[str, ...]) -> str:
    descending = [(key.lstrip("-") in MORE_IS_BETTER) != key.startswith("-") for key in order]
    keys = [key.lstrip("-") + (" DESC" if down else "") for key, down in zip(order, descending, strict=True)]
    return ", ".join([*keys, "id"])


def where(request: Request) -> str:
    def test(t: Test) -> str:
        return f"{t.name} {t.op} {t.value!r}" if t.value != "" else f"{t.name} = {int(t.op == '')}"

    return " AND ".join(f"({' OR '.join(map(test, clause))})" for clause in request.clauses)


def host_rows(farm: Farm) -> list[tuple[object, ...]]:
    columns = [(c.astype(int) if c.dtype == bool else c).tolist() for c in farm.columns.values()]
    return list(zip(range(len(farm.names)), *columns, strict=True))


def sqlite_matcher(farm: Farm) -> Callable[[], list[Answer]]:
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE hosts (id INTEGER PRIMARY KEY, {', '.join(farm.columns)})")
    database.executemany(f"INSERT INTO hosts VALUES (?{', ?' * len(farm.columns)})", host_rows(farm))
    database.execute("CREATE INDEX by_memory ON hosts (health, mem)")
    database.execute("CREATE INDEX by_type ON hosts (type, health, mem)")
    database.execute("ANALYZE")

    def answer(request: Request) -> Answer:
        query = f"SELECT count(*) OVER (), id FROM hosts WHERE {where(request)} ORDER BY {order_by(request.order)}"
        rows = database.execute(f"{query} LIMIT {TOP}").fetchall()
        return (rows[0][0] if rows else 0, [host for _, host in rows])

    return lambda: [answer(request) for request in farm.requests[:SAMPLE]]


def load_duckdb(
    database: duckdb.DuckDBPyConnection, name: str, header: list[str], rows: list[tuple[object, ...]]
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "rows.csv"
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in [tuple(header), *rows]))
        database.execute(f"CREATE TABLE {name} AS FROM read_csv(?, header = true)", [str(path)])


def duckdb_matcher(farm: Farm, shape: str) -> Callable[[], list[Answer]]:
    database = duckdb.connect(config={"threads": 1})
    load_duckdb(database, "hosts", ["id", *farm.columns], host_rows(farm))

    def answer(request: Request) -> Answer:
        best = f"list(id ORDER BY {order_by(request.order)})[:{TOP}]"
        count, hosts = database.execute(f"SELECT count(*), {best} FROM hosts WHERE {where(request)}").fetchall()[0]
        return (count, hosts or [])

    if shape != "typical":
        return lambda: [answer(request) for request in farm.requests[:SAMPLE]]

    orders = sorted({request.order for request in farm.requests})
    buckets: list[tuple[object, ...]] = [
        (
            i,
            orders.index(order),
            c[0][0].value,
            c[2][0].value,
            c[3][0].name[1:],
            sum(1 << int(t.name[1:]) for t in c[4]),
        )
        for i, (c, order) in enumerate(farm.requests)
    ]
    load_duckdb(
        database, "typed", ["id", "ord", "type", "mem", "need", "either"], [(*b[:5], f"x{b[5]}") for b in buckets]
    )
    bits = " + ".join(f"(b{i}::HUGEINT << {i})" for i in range(100))
    database.execute("CREATE TABLE buckets AS SELECT * REPLACE (either[2:]::HUGEINT AS either) FROM typed")
    database.execute(f"CREATE TABLE flagged AS SELECT *, {bits} AS bits FROM hosts")
    database.execute("CREATE TABLE has AS SELECT id, i FROM flagged, range(100) t(i) WHERE bits >> i & 1 = 1")
    ranked = " UNION ALL ".join(
        f"SELECT {i} AS ord, id, type, health, mem, bits, row_number() OVER (ORDER BY {order_by(order)}) AS rank "
        "FROM flagged"
        for i, order in enumerate(orders)
    )
    join = f"""SELECT b.id, count(*), min_by(h.id, rank, {TOP}) FROM ({ranked}) h JOIN has USING (id)
        JOIN buckets b ON (b.ord, b.type, b.need) = (h.ord, h.type, has.i)
        WHERE health = 'ok' AND h.mem > b.mem AND bits & either != 0 GROUP BY b.id"""

    def cycle() -> list[Answer]:
        found = {bucket: (count, hosts) for bucket, count, hosts in database.execute(join).fetchall()}
        return [found.get(bucket, (0, [])) for bucket in range(len(buckets))]

    return cycle


def main() -> None:
    args = farm_options(__doc__).parse_args()
    farm = generate(args.shape, args.hosts, args.buckets, args.seed)
    expected, milliseconds = farm.answers(), {}
    for name, matcher in [("duckdb_ms", duckdb_matcher(farm, args.shape)), ("sqlite_ms", sqlite_matcher(farm))]:
        times = []
        for _ in range(3):
            start = time.perf_counter()
            answers = matcher()
            times.append((time.perf_counter() - start) * len(expected) / len(answers))
            assert answers == expected[: len(answers)], f"{name}: wrong answers"
        milliseconds[name] = round(min(times) * 1e3)
    with imported(farm) as cluster:
        print(json.dumps(milliseconds | {"cycle_ms": round(cluster.time_match(1, cycles=100).cycle_s * 1e3, 2)}))


if __name__ == "__main__":
    main()
