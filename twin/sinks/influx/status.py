"""A heartbeat: the monitor's state at one moment, as points for the site, every rule and every sensor.

Every point is written again at every heartbeat, so that in Grafana a missing point means a missing monitor.
"""

from streams.block import SECOND_NS
from twin.config.alarm_rules import DEFAULT_GAP, alarm_names
from twin.config.site import Site
from twin.monitor.monitor import Monitor
from twin.results import LEVELS, ActiveAlarm
from twin.sinks.influx.protocol import Value, line

FORMAT_VERSION = 1
HEARTBEAT_S = 10
# A state is stored as its index here, so that the worst one is the greatest.
SENSOR_STATES = ("ok", "waiting", "faulty", "silent")
NOT_ARMED = -1  # This stands in an alarm's `state`, which otherwise equals its `level`.


def level_number(level: str | None) -> int:
    """Returns 0 for no alarm, and 1 to 3 for the levels in rising order."""
    return (None, *LEVELS).index(level)


def status_lines(site: Site, monitor: Monitor, now_ns: int) -> list[str]:
    listed = monitor.active_alarms
    standing = {alarm.rule: alarm for alarm in listed if alarm.stands}
    health, last_sample_ns, unarmed = monitor.sensor_health, monitor.last_sample_ns, monitor.unarmed
    names = alarm_names(site)
    if DEFAULT_GAP.name in set(names) - monitor.rule_names:
        unarmed = unarmed | {DEFAULT_GAP.name: "There is no BNN yet. Run twin train."}

    def age_s(time_ns: int | None) -> float | None:
        return None if time_ns is None else round((now_ns - time_ns) / SECOND_NS, 3)

    summary: dict[str, Value] = {
        "level": max((level_number(alarm.level) for alarm in standing.values()), default=0),
        "alarms": len(standing),
        "unacknowledged": sum(
            not alarm.acknowledged and (alarm.stands or not alarm.shelved_until_ns) for alarm in listed
        ),
        "not_armed": len(unarmed),
        "sensors": len(health),
        "sensors_out": sum(status.state != "ok" for status in health),
        "age_s": age_s(max(last_sample_ns.values(), default=None)),
        "lag_s": age_s(monitor.clock_ns),
        "format": FORMAT_VERSION,
    }
    lines = [line("twin_site", {"site": site.name}, summary, now_ns)]
    for rule in dict.fromkeys([*names, *standing]):
        fields = _alarm_fields(standing.get(rule), unarmed.get(rule, ""))
        lines.append(line("twin_alarm", {"site": site.name, "rule": rule}, fields, now_ns))
    for status in health:
        state, age = SENSOR_STATES.index(status.state), age_s(last_sample_ns.get(status.sensor))
        fields = {"state": state, "reason": status.reason, "age_s": age}
        lines.append(line("twin_sensor", {"site": site.name, "sensor": status.sensor}, fields, now_ns))
    return lines


def _alarm_fields(alarm: ActiveAlarm | None, unarmed: str) -> dict[str, Value]:
    level = level_number(alarm.level if alarm else None)
    shelved = bool(alarm and alarm.shelved_until_ns is not None)
    return {
        "level": level,
        "state": NOT_ARMED if unarmed and not alarm else level,
        "unshelved_level": 0 if shelved else level,
        "acknowledged": bool(alarm and alarm.acknowledged),
        "shelved": shelved,
        "stale": bool(alarm and alarm.stale),
        "subject": alarm.subject if alarm else "",
        "message": alarm.message if alarm else unarmed,
    }
