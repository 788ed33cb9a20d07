#!/usr/bin/env python3
"""Time `sched match` on two threads, and on ten times the hosts or buckets, against the base case. Prints JSON."""

import json
import statistics

from farm import farm_options, generate
from programs import imported


def main() -> None:
    args = farm_options(__doc__).parse_args()
    sizes = [(1, 1), (10, 1), (1, 10), (10, 10)]
    base, more_hosts, more_buckets, both = (
        generate(args.shape, args.hosts * hosts, args.buckets * buckets, args.seed) for hosts, buckets in sizes
    )
    with imported(base) as usual, imported(more_hosts) as wide, imported(more_buckets) as long, imported(both) as large:
        rounds = []
        for _ in range(5):
            one = usual.time_match(1, cycles=300).cycle_s
            others = [usual.time_match(2, cycles=300), wide.time_match(1, cycles=40), long.time_match(1, cycles=40)]
            rounds.append((one / others[0].cycle_s, others[1].cycle_s / one, others[2].cycle_s / one))
        figures: list[float] = [statistics.median(column) for column in zip(*rounds, strict=True)]
        figures += [usual.peak_megabytes(2), large.peak_megabytes(2)]
    names = ["two_threads_speedup", "ten_times_hosts", "ten_times_buckets", "peak_mb", "peak_mb_ten_times_both"]
    print(json.dumps({name: round(figure, 2) for name, figure in zip(names, figures, strict=True)}))


if __name__ == "__main__":
    main()
