from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fem.identification.cable_force import TautCable, cable_force
from fem.modal import UPWARD, Probe
from fem.simulation.records import static_flexibility
from models.bearings import Travel
from streams.block import SECOND_NS, Block
from streams.timing.grid import Grid
from testbed import sliding_bearing
from testbed.stay_cable import Stay, monitored
from testbed.synthetic_site import START_NS, results_of, saved, write_site
from twin.config.bearings import BEARING_MOVEMENT, BEARING_TRAVEL
from twin.config.cables import CABLE_FORCE, MEASURED_CABLE_FORCE
from twin.config.site_file import load_site
from twin.jobs.replay import replay
from twin.layout import Layout
from twin.monitor.monitor import Monitor
from twin.registry.storage import load_predictors
from twin.registry.version import ModelVersion
from twin.results import Results
from twin.sinks.influx import points
from twin.store import Store

SLOW = Grid(sliding_bearing.STEP_S * SECOND_NS)
SMALL_BRIDGE = Path(sliding_bearing.__file__).with_name("small_bridge.toml").read_text(encoding="utf-8")


def of(quantity, indicators):
    return [one for one in indicators if one.quantity == quantity]


@pytest.mark.parametrize(("seed", "length_m"), [(0, 20), (4, 32), (29, 580)])
def test_a_cables_force_comes_from_its_frequencies(tmp_path, seed, length_m):
    stay = Stay.draw(seed, length_m)
    record = stay.record(seed, 605 if length_m > 100 else 105, 100)
    [found] = monitored(write_site(tmp_path, stay.tables()), {"stay": record}, 100)[0]
    assert found.value == pytest.approx(stay.force_n, rel=0.02)
    assert abs(found.value - stay.force_n) < 2 * found.std < 0.02 * stay.force_n


def test_peaks_that_are_no_series_of_modes_give_no_force():
    rng = np.random.default_rng(0)
    for _ in range(10):
        power = rng.gamma(5, size=1300)
        power[rng.integers(20, 1300, 12)] *= 100
        assert cable_force(TautCable(100, 60), power, 1 / 30, 5) is None


def test_a_stay_that_loses_a_tenth_raises_an_alarm_in_a_replay(tmp_path):
    stay = Stay.draw(6, 40)
    rule = '[[alarm]]\nkind = "cable-force-loss"\nunit = "%"\nwarning = 5\n'
    values = np.r_[stay.record(1, 500, 50), stay.slackened(0.1).record(2, 110, 50)]
    time = pl.Series(START_NS + np.arange(len(values)) * SECOND_NS // 50).cast(pl.Datetime("ns", "UTC"))
    files = saved(pl.DataFrame({"time": time, "stay": values}), tmp_path)
    replay(write_site(tmp_path, stay.tables(), rule), files, tmp_path / "out")
    table = pl.read_parquet(tmp_path / "out" / "indicators.parquet")
    assert table.filter(quantity="cable_force_loss")["value"].to_list() == pytest.approx(
        [0, 0, 0.1], abs=0.005
    )
    [raised] = pl.read_csv(tmp_path / "out" / "alarms.csv").filter(event="raised").iter_rows(named=True)
    assert (raised["time"][11:19], raised["subject"]) == ("00:10:00", "stay")
    assert "Measured cable force" in (tmp_path / "out" / "report.html").read_text()


def test_a_cables_results_do_not_depend_on_blocks_or_a_restart(tmp_path):
    stay = Stay.draw(6, 40)
    site, values = write_site(tmp_path, stay.tables()), stay.record(1, 105, 50)
    block = Block(("on-stay.value",), START_NS + np.arange(len(values)) * SECOND_NS // 50, values[:, None])
    first, second = (Monitor(site, load_predictors(site)) for _ in range(2))
    first.feed(block.rows(slice(2345)))
    second.restore(first.save())
    [found] = second.feed(block.rows(slice(2345, None))).indicators
    assert found.quantity == MEASURED_CABLE_FORCE
    assert found.value == pytest.approx(results_of(site, block, 333)[0][0].value, rel=1e-9)


def test_a_bearing_that_sticks_raises_the_default_alarm(tmp_path):
    site, record = write_site(tmp_path, sliding_bearing.TABLES), sliding_bearing.bearing_record(1, 8, 6)
    indicators, events = results_of(site, record.block, 500, SLOW)
    [raised] = [event for event in events if event.event == "raised"]
    assert (raised.rule, raised.subject) == ("bearing-sticking", "north")
    assert 6 < (raised.time_ns - START_NS) / 86_400e9 < 7.3
    assert of(BEARING_TRAVEL, indicators)[-1].value == pytest.approx(record.travel_m, rel=0.02)
    assert 1e3 * of(BEARING_MOVEMENT, indicators)[80].value == pytest.approx(record.mm_per_c, rel=0.3)

    store = Store(site)
    store.write(Results(indicators=tuple(indicators[:200])))
    store.commit()
    store.write(Results(indicators=tuple(indicators[200:])))
    read = [one for results in store.results() for one in results.indicators]
    assert set(read) == set(indicators)
    live, backlog = (
        points.of_results("river", [Results(indicators=tuple(indicators))]),
        points.of_store(store, 0, 2**62, 0),
    )
    lines = {line for lines in live for line in lines}
    assert lines == {line for lines in backlog for line in lines}
    assert len(lines) == len(indicators)


def test_noise_is_no_travel_even_where_it_is_understated():
    rng, travel, time_s = np.random.default_rng(0), Travel(), np.arange(6000) / 10
    for _ in range(6):
        travel.add(0.002 * np.sin(2 * np.pi * time_s / 200) + rng.normal(0, 2e-5, len(time_s)), 1e-6)
    assert travel.total_m == pytest.approx(18 * 0.008, rel=0.03)


@pytest.fixture(scope="module")
def stayed(tmp_path_factory):
    """The small bridge with every stay's force, whose deck has a thermometer in place of its GNSS."""
    folder = tmp_path_factory.mktemp("stayed")
    gnss = next(line for line in SMALL_BRIDGE.splitlines() if '"gnss"' in line)
    columns = 'columns = { deck = "d", cables = "c", towers = "t" }'
    thermometer = f'{{ name = "t", kind = "temperature", {columns}, zero_temperature_c = 20 }},'
    text = SMALL_BRIDGE.replace(gnss, thermometer) + "[estimate]\ncable_forces = true\n"
    (folder / "site.toml").write_text(text, encoding="utf-8")
    site = load_site(folder)
    return site, ModelVersion(model=Layout.of(site).solve(), layout=Layout.of(site))


def test_the_stays_carry_a_load_on_the_deck(stayed):
    """By statics, the main span's stays lift nearly all of a load at the foot of one of them."""
    site, version = stayed
    frame, model = site.structure.frame(), version.model
    station = np.abs(model.stations_m[model.deck_length_m > 0, 0] - 180).argmin()
    lifted = 0.0
    for cable, built in zip(site.modelled_cables, frame.cables, strict=True):
        head_m, foot_m = (np.array(frame.nodes_m[node]) for node in built.ends)
        [row] = model.rows([Probe(cable.place, "strain")])
        force = -cable.stiffness_n * static_flexibility(model)[UPWARD, station, row]
        lifted += force * (head_m - foot_m)[2] / np.linalg.norm(head_m - foot_m) * (100 < foot_m[0] < 380)
    assert lifted == pytest.approx(1, abs=0.08)


def test_thermometers_move_the_estimate_and_narrow_its_error_bar(stayed):
    site, version = stayed
    [midspan_z] = version.model.rows([Probe("midspan", "z")])
    time_ns = START_NS + np.arange(100) * SECOND_NS // 10

    def last(channels, values):
        block = Block(channels, time_ns, np.random.default_rng(0).normal(values, 1e-4, (100, len(values))))
        displacement, forces = Monitor(site, version).feed(block).outputs
        assert forces.quantity == CABLE_FORCE
        return displacement.value[-1, 2], displacement.std[-1, 2], forces.value[-1]

    unknown_m, wide_m, forces_n = last(("acc.z",), [0])
    assert forces_n == pytest.approx([cable.tension_n for cable in site.structure.frame().cables], rel=0.02)
    warm_m, narrow_m, _ = last(("acc.z", "t.deck", "t.cables", "t.towers"), [0, 35, 35, 35])
    assert warm_m - unknown_m == pytest.approx(15 * version.model.thermal[:3, midspan_z].sum(), rel=0.02)
    assert narrow_m < wide_m


def test_a_cable_inherits_the_baseline_of_an_earlier_state_only_if_that_has_more_results(tmp_path):
    site = write_site(tmp_path, Stay.draw(6, 40).tables())
    new, earlier = (Monitor(site, ModelVersion()) for _ in range(2))

    def baseline_n(monitor):
        return monitor.indicators.components()[0].get_state().first_forces_n

    baseline_n(new).append(1.0)
    for forces_n, expected_n in (([2.0], [1.0]), ([3.0], [2.0, 3.0])):
        baseline_n(earlier).extend(forces_n)
        new.indicators.inherit(new.read_state(earlier.save()))
        assert baseline_n(new) == expected_n


def test_a_rule_on_one_cable_leaves_the_default_on_the_others(tmp_path):
    stay, rule = Stay.draw(6, 40), '[[alarm]]\nkind = "cable-force-loss"\nunit = "%"\nwarning = 12\n'
    site = write_site(tmp_path, stay.tables("a"), stay.tables("b"), rule + 'points = ["a"]\n')
    limits = {series.point: one.warning for one in site.alarms for series in one.targets(site)}
    assert limits == {"a": 12, "b": 5}


def test_a_stuck_bearing_stays_stuck_after_a_new_zero_and_with_a_dead_thermometer(tmp_path):
    spare = '[[sensor]]\nname = "spare"\nkind = "weather"\ncolumns = { temperature = "Spare" }\n'
    block = sliding_bearing.bearing_record(0, 7, 3).block
    dying = np.where(np.arange(len(block)) < 2 * 144, block.values[:, 1], np.nan)
    block = Block((*block.channels, "spare.temperature"), block.time_ns, np.c_[block.values, dying])
    tables = sliding_bearing.TABLES, sliding_bearing.TABLES.replace('"mm"', '"mm"\nzero = 1.0')
    first, second = (Monitor(write_site(tmp_path, one, spare), ModelVersion(), SLOW) for one in tables)
    first.feed(block.rows(slice(5 * 144)))
    second.take_over(first.save())
    last = second.feed(block.rows(slice(5 * 144, None))).indicators
    assert [one.value for one in last if one.quantity.name == "bearing_sticking"][-1] > 0.8


def test_a_stay_recorded_in_bursts_keeps_its_loss_when_its_length_is_corrected(tmp_path):
    stay = Stay.draw(6, 40)

    def losses(monitor, hours, lost):
        for hour in hours:  # Each burst has four whole segments.
            time_ns = START_NS + (3600 * hour + 10) * SECOND_NS + np.arange(5000) * SECOND_NS // 50
            values = stay.slackened(lost).record(hour, 100, 50)[:, None]
            results = monitor.feed(Block(("on-stay.value",), time_ns, values))
            yield from (one.value for one in results.indicators if one.quantity.name == "cable_force_loss")

    tables = stay.tables(), stay.tables().replace("length_m = 40", "length_m = 42")
    first, second = (Monitor(write_site(tmp_path, one), ModelVersion()) for one in tables)
    *_, loss = *losses(first, range(5), 0), *losses(first, range(5, 9), 0.1)
    assert loss == pytest.approx(0.1, abs=0.01)
    second.take_over(first.save())
    assert list(losses(second, range(9, 13), 0.1))[-1] == pytest.approx(0.1, abs=0.01)
