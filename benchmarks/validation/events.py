"""Structural events and sensor faults, planted over the population of bridges. The filter runs alone.

`python -m benchmarks.validation.events 0 15` tries those seeds, for development.
"""

import argparse
import tempfile
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.processes import on_its_cores
from testbed.planted_events import EVENTS, FAULTS, Outcome, Trials
from testbed.population import FIRST_FINAL_SEED
from testbed.population.cache import Cache

KINDS = ("sound", *EVENTS, *FAULTS)


def outcomes_on(seed: int, kinds: Collection[str], folder: Path) -> list[Outcome]:
    trials, outcomes = Trials(seed, Cache(folder), folder / f"site-{seed}"), []
    for kind in kinds:
        plant = trials.event if kind in EVENTS else trials.fault
        if outcome := trials.sound() if kind == "sound" else plant(kind):
            outcomes.append(outcome)
    return outcomes


def outcomes_of(seeds: Sequence[int], kinds: Collection[str], folder: Path) -> Iterator[Outcome]:
    for outcomes in on_its_cores(partial(outcomes_on, kinds=kinds, folder=folder), seeds):
        for outcome in outcomes:
            print(outcome, flush=True)
            yield outcome


def _share(name: str, hits: Sequence[bool], **target: float) -> Iterator[Figure]:
    if hits:
        yield Figure(
            f"Simulated {name}, %",
            100 * sum(hits) / len(hits),
            **target,
            detail=f"{sum(hits)} of {len(hits)}",
        )


def figures_of(outcomes: Sequence[Outcome]) -> Iterator[Figure]:
    events, faults, sound = (
        [each for each in outcomes if each.kind in kinds] for kinds in (EVENTS, FAULTS, ["sound"])
    )
    raised = [EVENTS[each.kind][0] in each.raised for each in events]
    is_armed = [EVENTS[each.kind][0] not in each.not_armed for each in events]
    yield from _share("events: raise their rule", raised, at_least=99)
    yield from _share(
        "events: raise their rule, where the site has sensors for it",
        [
            hit
            for hit, each in zip(raised, events, strict=True)
            if EVENTS[each.kind][0] not in each.never_armed
        ],
        at_least=99,
    )
    yield from _share("events: raise any structural rule", [bool(each.raised) for each in events])
    yield from _share(
        "events: neither raise it nor find it not armed",
        [armed and not hit for hit, armed in zip(raised, is_armed, strict=True)],
        at_most=0,
    )
    yield from _share("events: a sensor is blamed", [bool(each.blamed) for each in events])
    for kind in EVENTS:
        yield from _share(
            f"{kind}: raises its rule",
            [EVENTS[kind][0] in each.raised for each in events if each.kind == kind],
        )
    yield from _share("faults: named", [each.detail in each.blamed for each in faults], at_least=95)
    yield from _share("faults: raise a structural alarm", [bool(each.raised) for each in faults], at_most=1)
    yield from _share(
        "faults: another sensor is blamed", [bool(each.blamed - {each.detail}) for each in faults]
    )
    for kind in FAULTS:
        yield from _share(
            f"{kind}: named", [each.detail in each.blamed for each in faults if each.kind == kind]
        )
    yield from _share(
        "sound records: an alarm or a fault", [bool(each.raised | each.blamed) for each in sound], at_most=0
    )
    wrong = [each.wrong_s > 2 for each in outcomes]
    yield from _share("trials: an estimate is off by 10 std for over 2 s, with no caveat", wrong, at_most=0)


def figures(folder: Path) -> Iterator[Figure]:
    return figures_of(list(outcomes_of(range(FIRST_FINAL_SEED, FIRST_FINAL_SEED + 64), KINDS, folder)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("last", type=int, help="the last seed")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = list(outcomes_of(range(given.first, given.last + 1), given.kinds, Path(scratch)))
    print(*figures_of(outcomes), sep="\n")


if __name__ == "__main__":
    main()
