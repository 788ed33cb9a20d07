#!/usr/bin/env python3
"""Time `sched match` beside the fastest outside matcher found, on the same farm, checking every answer.

Needs numpy. Prints one JSON object. The peer is tuned numpy: hosts ranked once per order and
shared tests and prefixes cached, all inside the timed cycle. It parses nothing.
"""

import json
import statistics
import time
from collections import Counter
from collections.abc import Callable
from functools import cache

import numpy as np

from farm import TOP, Answer, Clause, Farm, Test, farm_options, generate
from programs import imported


def numpy_matcher(farm: Farm) -> Callable[[], list[Answer]]:
    """Intern strings and split each request into a shared prefix and the rest, outside the timed cycle."""
    columns, codes = dict(farm.columns), {}
    for name, column in farm.columns.items():
        if column.dtype.kind == "U":
            words, coded = np.unique(column, return_inverse=True)
            columns[name], codes[name] = coded.astype(np.uint8), words.tolist()
    uses = Counter(r.clauses[:3] for r in farm.requests)
    prefixes = list(uses)
    prefix_ids = {p: i for i, p in enumerate(prefixes)}
    plans = [
        (r.order, prefix_ids[r.clauses[:3]], r.clauses[3:]) if uses[r.clauses[:3]] > 1 else (r.order, None, r.clauses)
        for r in farm.requests
    ]

    def cycle() -> list[Answer]:
        ranking = cache(farm.ranking)
        ranked = cache(lambda order, name: columns[name][ranking(order)])

        def evaluate(order: tuple[str, ...], test: Test) -> np.ndarray:
            if test.name in codes:
                test = test._replace(value=codes[test.name].index(test.value))
            return test.holds(ranked(order, test.name))

        remembered = cache(evaluate)

        def narrow(mask: np.ndarray | None, order: tuple[str, ...], clauses: tuple[Clause, ...]) -> np.ndarray:
            for clause in clauses:
                either = None
                for test in clause:
                    hosts = (remembered if isinstance(test.value, str) else evaluate)(order, test)
                    either = hosts if either is None else either | hosts
                mask = either if mask is None else mask & either
            assert mask is not None
            return mask

        shared = cache(lambda order, prefix: None if prefix is None else narrow(None, order, prefixes[prefix]))
        found = []
        for order, prefix, rest in plans:
            hosts = narrow(shared(order, prefix), order, rest).nonzero()[0]
            found.append((len(hosts), ranking(order)[hosts[:TOP]].tolist()))
        return found

    return cycle


def main() -> None:
    parser = farm_options(__doc__)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()

    farm = generate(args.shape, args.hosts, args.buckets, args.seed)
    expected, peer = farm.answers(), numpy_matcher(farm)
    named = [(count, [farm.names[i] for i in hosts]) for count, hosts in expected]
    rounds = []
    with imported(farm) as cluster:
        for _ in range(5):
            start = time.perf_counter()
            answers = peer()
            peer_s = time.perf_counter() - start
            assert answers == expected, "the peer's answers are wrong"
            timing = cluster.time_match(args.threads, cycles=100)
            assert timing.answers == named, "sched's answers are wrong"
            rounds.append((peer_s, timing.cycle_s, timing.process_s))
    numpy_ms, cycle_ms, process_ms = (round(statistics.median(c) * 1e3, 2) for c in zip(*rounds, strict=True))
    ratio = round(statistics.median(peer_s / ours for peer_s, ours, _ in rounds), 2)
    print(json.dumps({"numpy_ms": numpy_ms, "cycle_ms": cycle_ms, "whole_process_ms": process_ms, "ratio": ratio}))


if __name__ == "__main__":
    main()
