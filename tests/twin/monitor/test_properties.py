"""The monitor's promises: results depend on the samples alone, and never on the future."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from models.filters.gain_schedule import reusing_gains
from streams.block import SECOND_NS, Block, concatenate
from testbed import synthetic_site as made
from twin.config.site import Site
from twin.jobs.demo import demo_site
from twin.monitor.monitor import Monitor
from twin.registry.storage import load_predictors
from twin.registry.version import ModelVersion
from twin.results import PARTS
from twin.simulation.records import simulate_site, true_bridge
from twin.site.conversion import to_channels

SECONDS = 75
SAME_M = 1e-5
OTHER_RESULTS = ("alarms", "health", "captures", "statistics")
# Limits so low, and delays so short, that every kind of rule comes and goes.
SENSITIVE = {"off_delay_s": 1, "unit": "m/s2"}
SWING = SENSITIVE | {"kind": "displacement", "part": "dynamic", "unit": "mm", "notice": 20, "warning": 30}
SUTONG_RULES = [
    SWING | {"points": "deck-4-*", "notice": 80, "warning": 120, "on_delay_s": 0.3},
    SENSITIVE | {"kind": "twist", "pairs": [["deck-4-left", "deck-4-right"]], "unit": "deg", "notice": 0.03},
    SENSITIVE | {"kind": "gust", "unit": "m/s", "notice": 15, "warning": 25, "critical": 33},
    SENSITIVE | {"kind": "rms-acceleration", "window_s": 5, "notice": 0.1},
    SENSITIVE | {"kind": "vortex", "purity": 0.1, "on_delay_s": 2, "notice": 0.01},
    SENSITIVE | {"kind": "earthquake", "notice": 0.03},
    SENSITIVE
    | {"kind": "gap", "window_s": 2, "on_delay_s": 0.5, "confidence": 0.5, "unit": "mm", "notice": 60},
]
SEEDS = st.integers(0, 2**32 - 1)


@dataclass
class Case:
    site: Site
    predictors: ModelVersion
    blocks: list[Block]
    examples: int

    def run(self, arrivals, restore_before=()):
        monitor, results = Monitor(self.site, self.predictors), []
        for number, blocks in enumerate(arrivals):
            if number in restore_before:
                saved, monitor = monitor.save(), Monitor(self.site, self.predictors)
                monitor.restore(saved)
            results.append(monitor.feed(*blocks))
        results.append(monitor.finish())
        table = pl.concat(as_table(estimates) for result in results for estimates in result.estimates)
        others = {
            name: [item for result in results for item in getattr(result, name)] for name in OTHER_RESULTS
        }
        return table.sort("time_ns", "series"), others

    @cached_property
    def whole(self):
        return self.run([self.blocks])

    @property
    def start_ns(self):
        return min(int(block.time_ns.min()) for block in self.blocks)

    def check(self, test):
        return settings(max_examples=self.examples, phases=[Phase.generate])(test)()


def as_table(estimates):
    row, column = np.nonzero(estimates.present)
    absent = np.full(estimates.value_m.shape, np.nan)
    arrays = {name: getattr(estimates, name) for name in ("value_m", "std_m", "caveats")}
    arrays |= {part: estimates.parts.get(part, absent) for part in PARTS}
    return pl.DataFrame(
        {
            "time_ns": estimates.time_ns[row],
            "series": np.array([" ".join(output) for output in estimates.series])[column],
            "known_ns": estimates.time_ns[row] + round(estimates.delay_s * SECOND_NS),
        }
        | {name: array[row, column] for name, array in arrays.items()}
    )


def assert_same(first, second):
    exact = ["time_ns", "series", "known_ns", "caveats"]
    assert first.select(exact).equals(second.select(exact))
    np.testing.assert_allclose(
        first.drop(exact).to_numpy(), second.drop(exact).to_numpy(), rtol=0, atol=SAME_M
    )


def assert_same_others(first, second):
    for name in ("health", "captures"):
        assert first[name] == second[name]
    # A message quotes a number, which may round either way.
    assert [replace(event, message="") for event in first["alarms"]] == [
        replace(event, message="") for event in second["alarms"]
    ]
    for actual, expected in zip(first["statistics"], second["statistics"], strict=True):
        assert (actual.start_ns, actual.of, actual.count.tolist()) == (
            expected.start_ns,
            expected.of,
            expected.count.tolist(),
        )
        for name in ("mean", "std", "low", "high"):
            np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), rtol=0, atol=SAME_M)


def with_rules(site, rules):
    tables = {"alarm": rules, "capture": {"before_s": 5, "after_s": 1}}
    return Site.model_validate(site.model_dump(by_alias=True) | tables, context=site.folder)


def damaged(block, dying, rng):
    """With jitter, dropped samples, a gap, spikes and repeats; and the sensor `dying` stops after 20 s."""
    block = block.rows(np.isfinite(block.values).any(axis=1))
    step_ns = int(block.time_ns[1] - block.time_ns[0])
    seconds = (block.time_ns - block.time_ns[0]) / SECOND_NS
    values = block.values.copy()
    spikes = rng.integers(len(block), size=3)
    values[spikes, rng.integers(len(block.channels), size=3)] += 50 * values.std(axis=0).min()
    values[np.ix_(seconds > 20, [name.startswith(f"{dying}.") for name in block.channels])] = np.nan
    jittered = Block(block.channels, block.time_ns + rng.integers(step_ns // 10, size=len(block)), values)
    gap_s = rng.uniform(5, 15)
    kept = jittered.rows((rng.random(len(block)) > 0.002) & (np.abs(seconds - gap_s) > 1))
    return concatenate([kept, kept.rows(rng.random(len(kept)) < 0.02)])


def no_model(folder):
    """GNSS starts on a false fix and dies, one accelerometer stands alone, and at last all fall silent."""
    lone = made.ACCELEROMETER.replace('"acc"', '"lone"').replace("midspan", "quarter").replace("Acc", "Lone")
    site = made.write_site(folder, "[estimate]\nlowest_hz = 0.15\n", made.ACCELEROMETER, made.GNSS, lone)
    table = made.during(made.record(SECONDS + 30), 0, 2, Height=pl.col("Height") + 2)
    columns, rng = made.as_block(table.with_columns(Lone=pl.col("Acc") / 2)), np.random.default_rng(1)
    blocks = [damaged(to_channels(site, columns, [sensor]), "gnss", rng) for sensor in site.sensors]
    blocks = [block.rows(np.abs(block.time_ns - made.START_NS - 75e9) > 7e9) for block in blocks]
    return Case(
        with_rules(site, [SWING, {"kind": "silent-site", "critical": 8}]), ModelVersion(), blocks, examples=8
    )


def sutong():
    site, rng = demo_site(), np.random.default_rng(2)
    (chunk,) = simulate_site(site, true_bridge(site, 0), "storm", SECONDS, seed=77)
    blocks = [damaged(block, site.sensors[3].name, rng) for block in chunk.blocks]
    return Case(with_rules(site, SUTONG_RULES), load_predictors(site), blocks, examples=3)


@pytest.fixture(scope="module", params=["no model", "sutong"])
def case(request, tmp_path_factory):
    return sutong() if request.param == "sutong" else no_model(tmp_path_factory.mktemp("site"))


def test_the_records_exercise_every_estimator_and_every_rule(case):
    table, others = case.whole
    assert all(others.values())
    assert {event.rule for event in others["alarms"]} == {
        "silent-sensor",
        *(rule.name for rule in case.site.alarms),
    }
    if case.site.structure:
        assert all(table[part].is_not_nan().any() for part in PARTS)
    else:
        assert set(table["series"]) == {"midspan z", "quarter z"}


def shuffled(case, rng, cuts_ns, late_ns):
    """Cuts by channel and by time of arrival, which is up to `late_ns` after each sample's stamp."""
    arrivals = [[] for _ in range(len(cuts_ns) + 1)]
    for block in case.blocks:
        group = rng.integers(2, size=len(block.channels))
        for number in set(group):
            names = tuple(np.array(block.channels)[group == number].tolist())
            part = Block(names, block.time_ns, block.columns(names)).rows(rng.permutation(len(block)))
            turn = np.searchsorted(cuts_ns, part.time_ns + rng.integers(late_ns + 1, size=len(part)))
            for index, blocks in enumerate(arrivals):
                blocks.append(part.rows(turn == index))
    return arrivals


def test_cutting_reordering_and_restoring_change_nothing(case):
    @given(seed=SEEDS, late=st.sampled_from([1.0, 0.4, 0.0]))
    def holds(seed, late):
        rng = np.random.default_rng(seed)
        span_s = (max(block.time_ns.max() for block in case.blocks) - case.start_ns) / SECOND_NS
        # Some cuts anywhere, and a flurry of blocks shorter than a row.
        cuts_s = np.r_[rng.uniform(0, span_s, 20), rng.uniform(0, span_s) + rng.uniform(0, 1, 12)]
        cuts_ns = case.start_ns + np.sort(cuts_s * SECOND_NS).astype(np.int64)
        arrivals = shuffled(case, rng, cuts_ns, round(late * case.site.estimate.lateness_s * SECOND_NS))
        restores = rng.integers(len(arrivals), size=1 if case.site.structure else 12)
        table, others = case.run(arrivals, restore_before=restores)
        assert_same(table, case.whole[0])
        assert_same_others(others, case.whole[1])

    case.check(holds)


@reusing_gains()
def test_future_samples_leave_past_estimates_and_alarms_alone(case):
    @given(seed=SEEDS)
    def holds(seed):
        rng = np.random.default_rng(seed)
        now_ns = case.start_ns + int(rng.uniform(3, SECONDS - 10) * SECOND_NS)
        blocks, end_ns = [], now_ns + 5 * SECOND_NS  # The changed future also ends early.
        for block in case.blocks:
            future = block.time_ns > now_ns
            noise = 30 * np.nanstd(block.values, axis=0) * rng.normal(size=block.values.shape)
            changed = replace(block, values=block.values + future[:, None] * noise)
            is_kept = (rng.random(len(block)) < rng.choice([0, 0.7, 1])) & (block.time_ns < end_ns)
            blocks.append(changed.rows(~future | is_kept))
        (table, others), before = case.run([blocks]), pl.col("known_ns") <= now_ns
        assert not table.equals(case.whole[0])
        assert_same(table.filter(before), case.whole[0].filter(before))
        past = [
            [event.id for event in results["alarms"] if event.time_ns + SECOND_NS <= now_ns]
            for results in (others, case.whole[1])
        ]
        assert past[0] == past[1]

    case.check(holds)
