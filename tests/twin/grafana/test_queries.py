"""Every query of every panel and rule, run by a real InfluxDB on what a replay wrote.

The record of the bridge with the awkward name, in seconds:

    0          40                  80          130 = now
    GNSS       silent from here
    wind, 8 m/s                    20 m/s, a warning. It veers to either side of north throughout.
"""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from streams.block import SECOND_NS
from testbed.grafana import AWKWARD, as_shown, ask, bridge, panels, state_of
from testbed.influx_server import influx_server
from testbed.synthetic_site import START_NS, during, record, saved
from twin.config.alarm_rules import DEFAULT_GAP, alarm_names
from twin.config.influx import Influx
from twin.config.site_file import load_site
from twin.grafana.alerts import rule_groups
from twin.grafana.bundle import bundle
from twin.jobs.init import EXAMPLES
from twin.jobs.replay import replay
from twin.results import Results, Wind
from twin.sinks.influx import points
from twin.sinks.influx.protocol import escape_name, line
from twin.sinks.influx.sink import InfluxSink
from twin.tracking import TrackedMode

pytestmark = pytest.mark.services

approx = pytest.approx

NOW_NS = START_NS + 130 * SECOND_NS
SITE = escape_name(AWKWARD)


def with_wind(table, from_s=80):
    row = np.arange(len(table))
    return table.with_columns(
        Speed=np.where(row < 50 * from_s, 8.0, 20.0), Direction=np.where(row // 100 % 2, 355.0, 25.0)
    )


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Beside that bridge: a calm one, one that stopped at 20 s, one never heard of, and another fleet's."""
    folder = tmp_path_factory.mktemp("fleet")
    with influx_server(folder / "influx") as influx:
        table = with_wind(during(record(130), 40, 130, Height=np.nan))
        records = {
            AWKWARD: table,
            "calm": with_wind(record(130), 130)[5500:],
            "stopped": with_wind(record(20)),
            "foreign": with_wind(record(130), 0)[6000:],
        }
        sites = [bridge(folder / str(at), name, influx.url) for at, name in enumerate([*records, "new"])]
        for site, samples in zip(sites, records.values(), strict=False):
            replay(site, saved(samples, site.folder), site.folder / "out", to_influx=True)
        mode = TrackedMode(1, START_NS, "mode-01", 0.2, np.nan, 0.012, corrected_hz=0.198, baseline_hz=0.2)
        InfluxSink(sites[0], Influx(url=influx.url)).send(points.of_modes(AWKWARD, [mode]))
        made = bundle([site for site in sites if site.name != "foreign"])
        estimates = pl.read_parquet(folder / "0" / "out" / "displacement.parquet")
        yield SimpleNamespace(influx=influx, sites=sites, made=made, record=table, estimates=estimates)


class Answers:
    """The answers to one dashboard's queries, by panel. A test takes each out, so that none is missed."""

    def __init__(self, fleet, title, now_ns=NOW_NS):
        [dashboard] = [dashboard for dashboard in fleet.made.dashboards if dashboard["title"] == title]
        self.left = {
            panel["title"]: [
                as_shown(panel, ask(fleet.influx, target["query"], START_NS, now_ns))
                for target in panel["targets"]
            ]
            for panel in panels(dashboard)
        }
        assert len(self.left) == len(panels(dashboard))

    def table(self, title):
        [rows] = self.left.pop(title)
        return pl.DataFrame(rows, infer_schema_length=None)

    def value(self, title):
        table = self.table(title)
        return table.drop("time").item() if len(table) else None

    def curves(self, title, tag):
        table = self.table(title)
        return {name: rows[:, -1].to_list() for (name,), rows in table.group_by(tag)}

    def check_status(self):
        titles = ("Alarm level", "Alarms standing", "Unacknowledged", "Rules not armed", "Sensors out")
        assert [self.value(title) for title in titles] == ["WARNING", 2, 2, 3, 1]
        assert self.value("Age of the newest data") == approx(0, abs=0.1)


def by_interval(fleet, *figures):
    interval = (pl.col("time").cast(pl.Int64) - START_NS) // (20 * SECOND_NS)
    return fleet.estimates.group_by(interval).agg(*figures).sort("time").drop("time") * 1000


def test_the_live_page(fleet):
    shown = Answers(fleet, f"{SITE}: live")
    shown.check_status()

    band, with_caveat = map(pl.DataFrame, shown.left.pop("Vertical (z)"))
    value, error = pl.col("value_m"), 1.96 * pl.col("std_m").max()
    figures = (value.max() + error, value.min() - error, value.max(), value.min())
    expected = by_interval(fleet, *(figure.alias(str(at)) for at, figure in enumerate(figures)))
    assert band.columns == ["time", "95 % upper", "95 % lower", "highest", "lowest"]
    np.testing.assert_allclose(band.drop("time"), expected, atol=1e-3)
    expected = by_interval(fleet, value.filter(pl.col("lacks_slow_part")).mean())
    assert 0 < expected["value_m"].null_count() < len(expected)
    np.testing.assert_allclose(with_caveat["has a caveat"], expected["value_m"], atol=1e-3)

    newest = fleet.estimates.cast({"time": pl.Int64}).row(-1, named=True)
    assert (newest["extrapolated"], newest["lacks_slow_part"], newest["lacks_dynamic_part"]) == (0, 1, 1)
    caveats = "lacks slow part, lacks dynamic part, coasting"
    numbers = (approx(1000 * newest["value_m"], abs=1e-3), approx(1960 * newest["std_m"], abs=1e-3))
    assert shown.table("Latest estimates").rows() == [("z", "midspan", newest["time"], *numbers, caveats)]

    assert shown.table("Gust")["gust"].to_list() == approx([8, 8, 8, 8, 20, 20, 20], abs=0.2)
    assert shown.table("Mean wind").is_empty()  # it takes minutes; so another bridge is given one
    wind = Wind(np.array([NOW_NS]), ("mast",), *np.arange(5.0).reshape(5, 1, 1) + 11, bearing_deg=30)
    InfluxSink(fleet.sites[4], Influx(url=fleet.influx.url)).write(Results(wind=(wind,)))
    assert Answers(fleet, "new: live").table("Mean wind")["mean"].to_list() == [*[None] * 6, 15]
    # The mean of 355° and 25° is 10°, and not 190°.
    assert shown.table("Direction")["from"].to_list() == approx([10] * 7, abs=3.5)
    assert all("strain" in title.lower() for title in shown.left)  # the gauge's own readings


def test_the_alarms_page(fleet):
    shown = Answers(fleet, f"{SITE}: alarms")
    shown.check_status()
    now = shown.table("Rules now")
    quiet = dict.fromkeys(alarm_names(fleet.sites[0]), "No alarm")
    assert dict(now["rule", "state"].rows()) == quiet | {
        "sag": "Not armed",
        "wind": "WARNING",
        "silent-sensor": "WARNING",
        "gap": "Not armed",
        DEFAULT_GAP.name: "Not armed",
    }
    columns = ("subject", "acknowledged", "shelved", "data missing")
    assert now.filter(rule="silent-sensor").select(columns).row(0) == ("gnss", 0, 0, 0)
    levels = shown.curves("Levels", "rule")
    assert levels["wind"] == ["No alarm"] * 4 + ["WARNING"] * 3
    assert levels["silent-sensor"] == ["No alarm"] * 3 + ["WARNING"] * 4
    history = pl.read_csv(fleet.sites[0].folder / "out" / "alarms.csv").reverse()
    columns = ["rule", "event", "message"]
    assert shown.table("Alarm history")[columns].rows() == history[columns].rows()
    assert not shown.left


def test_the_sensors_page(fleet):
    shown = Answers(fleet, f"{SITE}: sensors")
    shown.check_status()
    now = {sensor: (state, age) for sensor, _, state, age, _ in shown.table("Sensors now").rows()}
    well = dict.fromkeys(("acc", "gauge", "mast"), ("ok", approx(0, abs=0.5)))  # the delay of decimation
    assert now == well | {"gnss": ("silent", approx(90, abs=0.2))}
    assert shown.table("Changes").drop("time").row(0) == ("gnss", "silent", "It sends no usable data.")
    assert shown.curves("States", "sensor")["gnss"] == ["ok"] * 3 + ["silent"] * 4
    assert shown.curves("Data age", "sensor")["gnss"][-1] == approx(90, abs=0.2)
    for kind, column, scale in (
        ("accelerometer", "Acc", 1),
        ("gnss", "Height", 1000),
        ("strain", "Strain", 1),
    ):
        [scatter] = shown.curves(f"Scatter: {kind}", "subject").values()
        assert scatter == [approx(np.nanstd(fleet.record[column].to_numpy()) * scale, rel=0.03), *[None] * 6]
    assert not shown.left


def test_the_twin_page(fleet):
    shown = Answers(fleet, f"{SITE}: twin")
    assert shown.value("Predictors") == ""
    for title, value in (("Frequency", 0.2), ("Change from the baseline", -1), ("Damping", 1.2)):
        assert shown.curves(title, "mode") == {"mode-01": [approx(value), *[None] * 6]}
    value_mm = fleet.estimates["value_m"] * 1000
    extremes = (value_mm.max(), value_mm.min(), value_mm.mean())
    assert shown.table("Vertical (z): range").drop("time").row(0) == approx(extremes, abs=0.05)
    parts = shown.table("Vertical (z): predictors")
    expected = by_interval(fleet, pl.col("value_m", "filter_m").mean())
    np.testing.assert_allclose(parts["estimate", "filter"], expected, atol=1e-3)
    assert parts["bnn"].null_count() == len(parts)
    assert set(shown.left) == {"Strain (value): range", "Strain (value): predictors"}


def test_the_fleet_page(fleet):
    shown = Answers(fleet, "Fleet")
    titles = ("Bridges not reporting", "Most severe alarm", "Unacknowledged", "Sensors out")
    assert [shown.value(title) for title in titles] == [2, "WARNING", 2, 1]
    assert [shown.value(title) for title in (SITE, "calm", "stopped", "new")] == [
        "WARNING",
        "No alarm",
        None,
        None,
    ]
    reporting = shown.table("Bridges reporting").drop("time", "data age, s").sort("level")
    assert reporting.rows() == [("calm", "No alarm", 0, 0, 2, 0), (SITE, "WARNING", 2, 2, 3, 1)]
    last_s = {site: round((at - START_NS) / 1e10) * 10 for site, at, _ in shown.table("Last heard").rows()}
    assert last_s == {SITE: 130, "calm": 130, "stopped": 20}
    history = shown.table("Alarm history")
    assert set(history["site"]) == {SITE, "calm", "stopped"}
    assert history.filter(event="raised")["rule"].to_list() == ["wind", "silent-sensor"]
    assert not shown.left


def test_nothing_about_the_present_is_shown_once_the_data_has_stopped(fleet):
    later_ns = NOW_NS + 300 * SECOND_NS
    about_now = [
        panel
        for dashboard in fleet.made.dashboards
        for panel in panels(dashboard)
        if "$timeFilter" not in panel["targets"][0]["query"] and panel["title"] != "Last heard"
    ]
    assert len(about_now) > 90
    for panel in about_now:
        assert ask(fleet.influx, panel["targets"][0]["query"], START_NS, later_ns) == []
        assert panel["fieldConfig"]["defaults"]["noValue"] == "NO DATA"
    band = Answers(fleet, f"{SITE}: live", later_ns).left["Vertical (z)"][0]
    assert [row["highest"] is None for row in band] == [False] * 7 + [True] * 15


def states(fleet, site, at_s=130):
    rules = (rule for group in rule_groups(site) for rule in group["rules"])
    now_ns = START_NS + at_s * SECOND_NS
    return {rule["title"].partition(": ")[2]: state_of(fleet.influx, rule, now_ns) for rule in rules}


def firing(states):
    assert set(states.values()) <= {"Normal", "Alerting", "NoData"}
    return {title for title, state in states.items() if state != "Normal"}


def test_the_rules_mirror_the_monitor(fleet):
    silent = {"alarm: silent-sensor: warning", "sensor: gnss"}
    windy = {"alarm: wind: notice", "alarm: wind: warning"}
    assert firing(states(fleet, fleet.sites[0], 35)) == set()
    assert firing(states(fleet, fleet.sites[0], 80)) == silent
    assert firing(states(fleet, fleet.sites[0])) == silent | windy
    assert firing(states(fleet, fleet.sites[1])) == set()


@pytest.mark.parametrize("index", [2, 4], ids=["stopped", "never heard of"])
def test_without_data_the_site_and_each_sensor_fire_and_no_alarm_resolves(fleet, index):
    by_title = states(fleet, fleet.sites[index])
    assert by_title.pop("no data") == "Alerting"
    assert [by_title.pop(f"sensor: {name}") for name in ("acc", "gnss", "gauge", "mast")] == ["NoData"] * 4
    assert set(by_title.values()) == {"KeepLast"}


def test_a_sensor_or_a_rule_that_the_monitor_lacks_fires_and_so_does_a_backlog(fleet, tmp_path):
    more = '[[alarm]]\nname = "added"\nkind = "gust"\nunit = "m/s"\nwarning = 9\n'
    more += '[[sensor]]\nname = "air"\nkind = "weather"\ncolumns = { temperature = "T" }\n'
    by_title = states(fleet, bridge(tmp_path, "calm", more=more))
    assert by_title.pop("alarm: added: warning") == "KeepLast"
    assert firing(by_title) == {"rules missing", "sensor: air"}

    behind = line("twin_site", {"site": "behind"}, {"level": 0, "lag_s": 130.0}, NOW_NS)
    InfluxSink(fleet.sites[0], Influx(url=fleet.influx.url)).send([behind])
    assert states(fleet, bridge(tmp_path, "behind"))["out of date"] == "Alerting"
    slow = '[[source]]\nname = "uploads"\ntype = "http"\nlateness_s = 700\n'
    assert states(fleet, bridge(tmp_path, "behind", more=slow))["out of date"] == "Normal"


def test_influxdb_takes_every_query_of_the_sutong_example(fleet, monkeypatch):
    monkeypatch.setenv("TWIN_INFLUX_URL", fleet.influx.url)
    made = bundle([load_site(EXAMPLES / "sutong")])
    targets = [target for page in made.dashboards for panel in panels(page) for target in panel["targets"]]
    assert len(targets) > 250
    assert not any(ask(fleet.influx, target["query"], START_NS, NOW_NS) for target in targets)
    assert "Normal" not in {state_of(fleet.influx, rule, NOW_NS) for rule in made.rules}
