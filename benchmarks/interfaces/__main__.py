import argparse
import cProfile
import gc
import os
import pstats
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import interfaces
from benchmarks.interfaces import commands, library, turns
from benchmarks.interfaces.data import Data
from tests.postgres import Postgres

INTERFACES = library.INTERFACES | turns.INTERFACES | commands.INTERFACES
STORES = ("chroma", "lancedb", "postgres")
# A second call of these would find nothing to do.
ONCE = {"erase", "consolidate", "sleeptime", "reindex", "rekey"}
# Postgres has its own tools for these.
SQLITE_ONLY = {"backup", "restore"}
ENOUGH_SECONDS = 0.15
STEEP = 12

Timings = dict[tuple[str, str], dict[str, list[float]]]
"""By feature and interface, and then by store, the seconds at each size."""


def cpu_time() -> float:
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def timed(call: Callable[..., object], make: Callable[[], tuple], calls: int, options: argparse.Namespace) -> float:
    """The median of a few calls. The first warms up, and counts only if it is the only one."""
    clock, profile, seconds = cpu_time if options.cpu else time.perf_counter, cProfile.Profile(), []
    while len(seconds) < calls and sum(seconds[1:]) < ENOUGH_SECONDS:
        arguments = make()
        with profile if options.profile else nullcontext():
            started = clock()
            call(*arguments)
            seconds.append(clock() - started)
    if options.profile:
        pstats.Stats(profile, stream=sys.stderr).sort_stats("cumulative").print_stats("factkeep/", options.profile)
    return median(seconds[1:] or seconds)


def measure(data: Data, name: str, options: argparse.Namespace) -> dict[str, float]:
    interface, seconds = INTERFACES[name], {}
    wanted = set(options.features or interface.features) - (SQLITE_ONLY if data.database_url else set())
    if features := [feature for feature in interface.features if feature in wanted]:
        started = time.monotonic()
        with data.fresh(settled=interface.calls == 1), interface.open(data) as call:
            # Else a full collection, of all that this script has imported, falls on whichever call is running.
            gc.collect()
            gc.freeze()
            for feature in features:
                if options.profile:
                    print(f"{feature}, {name}, {data.store}, {data.size}", file=sys.stderr)
                make = partial(interface.features[feature], data)
                seconds[feature] = timed(call, make, 1 if feature in ONCE else interface.calls, options)
        gc.unfreeze()
        print(f"{data.size} messages, {data.store}, {name}: {time.monotonic() - started:.0f} s", file=sys.stderr)
    return seconds


def run(options: argparse.Namespace, scratch: Path, postgres: Postgres | None) -> Timings:
    timings: Timings = defaultdict(lambda: defaultdict(list))
    for size in (options.size, 10 * options.size):
        data = Data(scratch / str(size), size)
        for store in (store for store in STORES if store in options.stores):
            data.move_to(store, postgres)
            for name in options.interfaces:
                if name in ("library", "maintenance") and not any(key[1] == name for key in timings):
                    # This process pays for its imports here, and not in the one call that a slow feature gets.
                    measure(data, name, options)
                for feature, seconds in measure(data, name, options).items():
                    timings[feature, name][store].append(seconds)
    return timings


def cell(usual: float, tenfold: float) -> str:
    text = " / ".join(f"{1000 * one:,.{1 if one < 0.01 else 0}f}" for one in (usual, tenfold))
    ratio = tenfold / usual
    return f"**{text} ({ratio:.0f}x)**" if ratio > STEEP else f"{text} ({ratio:.1f}x)"


def table(timings: Timings) -> str:
    stores = [store for store in STORES if any(store in row for row in timings.values())]
    features = list(dict.fromkeys(feature for feature, _ in timings))
    rows = [["Feature", "Interface", *stores], ["---"] * (2 + len(stores))]
    for key in sorted(timings, key=lambda key: features.index(key[0])):
        rows.append([*key, *(cell(*timings[key][store]) if store in timings[key] else "" for store in stores)])
    legend = f"Milliseconds at the usual size / at ten times that. Bold grows more than {STEEP} times."
    return "\n".join([legend, "", *(f"| {' | '.join(row)} |" for row in rows)])


def main() -> None:
    features = list(dict.fromkeys(feature for interface in INTERFACES.values() for feature in interface.features))
    parser = argparse.ArgumentParser(description=interfaces.__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--stores", nargs="+", choices=STORES, default=STORES)
    parser.add_argument("--features", nargs="+", choices=features, metavar="FEATURE", help=", ".join(features))
    parser.add_argument("--size", type=int, default=500, help="a usual user's messages; 200 or more")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine; it leaves out the servers'")
    parser.add_argument("--profile", type=int, metavar="LINES", help="profile each feature in this thread")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("FACTKEEP_", "LANGSMITH_", "LANGCHAIN_"))]:
        del os.environ[name]
    server = Postgres(fsync="on") if "postgres" in options.stores else nullcontext()
    with tempfile.TemporaryDirectory() as scratch, server as postgres:
        print(table(run(options, Path(scratch), postgres)))


if __name__ == "__main__":
    main()
