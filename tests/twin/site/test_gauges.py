"""Gratings, vibrating wires, compensation for temperature, and dated calibrations."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from streams.block import SECOND_NS, Block
from testbed import moving_axles
from testbed.synthetic_site import GAUGE, START_NS, WEATHER, as_block, record, saved, write_site
from twin.config.site_file import load_site
from twin.errors import SiteError
from twin.jobs.replay import replay
from twin.jobs.zero import zero
from twin.monitor.monitor import Monitor
from twin.registry.storage import load_predictors
from twin.site.conversion import to_channels, to_columns
from twin.site.stated_units import unit_problem

SENSOR = '[[sensor]]\nname = "s"\nkind = "{}"\nunit = "{}"\n'
STRAIN, FORCE = SENSOR.format("strain", "um/m"), SENSOR.format("force", "kN")
LOAD_CELL = FORCE + 'columns = { value = "Load" }\n'
NOON = datetime(2024, 6, 1, 0, 1, 40, tzinfo=UTC)  # 100 s into a record


def converted(site, **columns):
    values = np.array(list(columns.values()), float).T
    block = Block(tuple(columns), START_NS + SECOND_NS * np.arange(len(values)), values)
    return to_channels(site, block).values[:, 0]


def test_a_grating_is_corrected_by_its_reference_and_a_lost_peak_is_missing(tmp_path):
    table = 'columns = { value = "A", reference = "B" }\n'
    table += "fibre_bragg = { wavelength_nm = 1550, reference_nm = 1530 }"
    # 100 µm/m shifts 1,550 nm by 120.9 pm. Warming shifts both gratings by 200 parts in a million.
    strain = converted(
        write_site(tmp_path, STRAIN, table), A=[1550.1209, 1550.4309, 0], B=[1530, 1530.306, 1530]
    )
    assert strain == pytest.approx([100e-6, 100e-6, np.nan], rel=1e-3, nan_ok=True)


def test_a_vibrating_wire_is_corrected_by_its_thermistor(tmp_path):
    site = write_site(
        tmp_path,
        STRAIN + 'columns = { value = "F", temperature = "T" }\n',
        'vibrating_wire = { logs = "Hz", gauge_factor = 4.0, initial = 800 }\n',
        "compensation = { per_c = -2.2, reference_c = 20 }",
    )
    # 900 Hz is 810 digits, and 800 Hz is 640. No reading is left uncorrected.
    strain = converted(site, F=[900, 900, 900, 0], T=[20, 30, -999, 20])
    assert strain == pytest.approx([680e-6, 702e-6, np.nan, np.nan], nan_ok=True)
    assert np.isnan(converted(site, F=[900])).all()
    assert unit_problem(site.sensors[0], "value", "Hz", "site.toml") is None
    assert "column in Hz" in unit_problem(site.sensors[0], "value", "digits", "site.toml")
    assert "column in °C" in unit_problem(site.sensors[0], "temperature", "degF", "site.toml")


@pytest.mark.parametrize(
    "transducer",
    [
        'vibrating_wire = { logs = "digits", gauge_factor = -0.4, quadratic_factor = 1e-6, initial = 7000 }',
        "fibre_bragg = { wavelength_nm = 1540, pm_per_unit = 2.5 }",
    ],
)
def test_simulated_columns_convert_back(tmp_path, transducer):
    site = write_site(tmp_path, LOAD_CELL, transducer)
    force = Block(("s.value",), START_NS + np.arange(3), np.array([[0.0], [2e5], [9e5]]))
    assert to_channels(site, to_columns(site, force, site.sensors)).values == pytest.approx(
        force.values, abs=1e-3
    )


def test_each_row_takes_the_calibration_of_its_time(tmp_path):
    dated = "[[sensor.calibration]]\nsince = 2024-06-01T00:00:0{}Z\n{}\n"
    site = write_site(
        tmp_path, LOAD_CELL, "zero = 1\n", dated.format(1, "gain = 2"), dated.format(2, "zero = 4")
    )
    assert converted(site, Load=[10, 10, 10]) == pytest.approx([9e3, 18e3, 12e3])


@pytest.mark.parametrize(
    ("tables", "problem"),
    [
        (LOAD_CELL + "fibre_bragg = { wavelength_nm = 1540 }", "needs pm_per_unit"),
        (LOAD_CELL + "compensation = { per_c = 1 }", "go together"),
        (LOAD_CELL + "calibration = [{ since = 2024-06-01T00:00:00Z, gain = 0 }]", "dated calibration, gain"),
        (GAUGE + "calibration = [{ since = 2024-06-01T00:00:00Z, zero = 3 }]", "needs an undated one"),
        (
            LOAD_CELL + '[[alarm]]\nkind = "reading"\nsensors = "s"\nunit = "mm"\nwarning = 1',
            "no unit of what 's'",
        ),
        (LOAD_CELL + '[[alarm]]\nkind = "rate"\nsensors = "s"\nunit = "kN"\nwarning = 1', "as in mm/day"),
        (LOAD_CELL + '[[bearing]]\nname = "b"\nsensor = "s"', "no displacement or crack sensor"),
        (LOAD_CELL + '[[cable]]\nname = "c"\nsensor = "s"', "length_m"),
    ],
)
def test_a_mistake_is_named(tmp_path, tables, problem):
    with pytest.raises(SiteError, match=problem):
        write_site(tmp_path, tables)


def replaced_after_100_s(offset_kn):
    table = record(200, 0.002)
    return table.select("time", Load=pl.col("Strain") + offset_kn * (pl.col("time") >= NOON))


def test_a_replaced_sensor_carries_on_and_its_old_records_replay_as_before(tmp_path):
    table, site = replaced_after_100_s(-170), write_site(tmp_path, LOAD_CELL, "\n# the mast\n", WEATHER)
    zeroed = zero(site, saved(table, tmp_path), replaced=["s"], since=NOON)
    assert zeroed.zeros == {"s.value": pytest.approx(-170, abs=0.1)}
    assert "carries on from 300" in zeroed.notes[0]
    force_n = to_channels(load_site(tmp_path), as_block(table)).values[:, 0]
    assert [force_n[:5000].mean(), force_n[5000:].mean()] == pytest.approx([300e3, 300e3], abs=100)


def test_a_load_cell_is_never_taken_to_be_unloaded(tmp_path):
    site, files = write_site(tmp_path, LOAD_CELL), saved(replaced_after_100_s(-170).tail(5000), tmp_path)
    with pytest.raises(SiteError, match="--value"):
        zero(site, files, replaced=["s"])
    assert zero(site, files, replaced=["s"], value=250).zeros["s.value"] == pytest.approx(-120, abs=0.1)
    assert load_site(tmp_path).sensors[0].calibration[0].since == NOON


def test_a_new_zero_of_the_whole_site_moves_every_dated_zero_alike(tmp_path):
    dated = f"zero = 290\ncalibration = [{{ since = {NOON.isoformat()}, zero = 120 }}]"
    table = replaced_after_100_s(-170).rename({"Load": "Strain"})
    zero(write_site(tmp_path, GAUGE, dated), saved(table, tmp_path))
    zeros = [sensor.offset("value") for _, sensor in load_site(tmp_path).sensors[0].periods]
    assert zeros == pytest.approx([300, 130], abs=0.1)


def test_a_site_of_gauges_alone_gives_their_readings_and_alarms(tmp_path):
    rule = '[[alarm]]\nkind = "{}"\nsensors = "s"\ndirection = "negative"\n{}\n'
    site = write_site(
        tmp_path,
        LOAD_CELL,
        GAUGE,
        rule.format("reading", 'unit = "kN"\nreference = 300\nwarning = 30'),
        rule.format("rate", 'unit = "kN/min"\nwindow_s = 20\nwarning = 60'),
    )
    table = replaced_after_100_s(-50).with_columns(Strain=record(200)["Strain"])
    replay(site, saved(table, tmp_path), tmp_path / "out")
    force = pl.read_parquet(tmp_path / "out" / "force.parquet")
    assert force["value_n"].tail(500).mean() == pytest.approx(250e3, rel=1e-3)
    assert pl.read_parquet(tmp_path / "out" / "strain.parquet")["value_m_m"].std() == pytest.approx(
        24e-6, rel=0.1
    )
    raised = pl.read_csv(tmp_path / "out" / "alarms.csv", try_parse_dates=True).filter(event="raised")
    assert raised["rule"].to_list() == ["reading", "rate"]
    assert [(time - NOON).total_seconds() for time in raised["time"]] == pytest.approx([0, 8], abs=0.6)
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "Load cells" in page
    assert "no estimate of displacement" not in page


def test_tiltmeters_far_slower_than_the_rows_leave_the_filter_stable(tmp_path):
    sensor = '[[sensor]]\nname = "t{0}"\nkind = "tilt"\nat = [{0}, 0, 0]\nunit = "rad"\nzero = 0\n'
    tilts = [sensor.format(x_m) + f'columns = {{ y = "t{x_m}" }}\n' for x_m in range(1, 30, 3)]
    site = moving_axles.write_site(tmp_path, "".join(tilts) + "[estimate]\nrate_hz = 100\n")
    time_ns, rng = START_NS + np.arange(1000) * SECOND_NS // 100, np.random.default_rng(0)
    names = tuple(channel.name for channel in site.channels_of("tilt"))
    blocks = (
        Block(("e15.value",), time_ns, rng.normal(0, 5e-7, (1000, 1))),
        Block(names, time_ns[::20], rng.normal(0, 4e-6, (50, len(names)))),
    )
    [estimates] = Monitor(site, load_predictors(site)).feed(*blocks).estimates
    assert np.abs(estimates.value[:, 2]).max() < 1e-3


@pytest.mark.parametrize("since", ["2026", "2026-03-02", "2026-03-02 09:30:00"])
def test_a_calibration_without_a_whole_time_is_refused_with_an_example(tmp_path, since):
    with pytest.raises(SiteError, match="its zone, such as 2026-03-02T09"):
        write_site(tmp_path, LOAD_CELL + f"[[sensor.calibration]]\nsince = {since}\nzero = 1\n")
