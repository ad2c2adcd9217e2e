"""The `[[alarm]]` and `[capture]` tables of the site file.

Every subclass of `Rule` in `twin.config.rules` that has a `kind` can be used in a site file.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Protocol, Union, get_args

from pydantic import BeforeValidator, Discriminator, Field, GetPydanticSchema, Tag

from twin.config.base import Settings, hyphenated
from twin.config.indicators import INDICATOR_KINDS
from twin.config.notify import Recipient, check_recipients
from twin.config.outputs import OUTPUT_KINDS
from twin.config.rules.base import EstimatedSite, Limit, Rule
from twin.config.rules.estimates import Gap, IndicatorLimit, OutputLimit, QuantityLimit, by_kind
from twin.config.rules.readings import SensorRule, WindSpeed
from twin.results import ConditionName

MOST_RULES = 200
STORM = ""  # The name of the rule that only opens captures in a storm. No user's rule can have it.


class CaptureSettings(Settings):
    before_s: float = Field(default=600.0, ge=0, le=86_400)
    """How much is kept from before the onset."""
    after_s: float = Field(default=300.0, ge=0, le=86_400)
    """How much is kept after the last alarm has cleared."""
    longest_s: float = Field(default=86_400.0, ge=60, le=7 * 86_400)
    """A capture ends this long after its last alarm was raised, escalated or renewed."""
    storm_m_s: Limit = 17.2
    """The ten-minute mean wind that opens a capture. The default is a gale."""

    @property
    def storm_rule(self) -> WindSpeed:
        """The rule that opens a capture in a storm, and raises no alarm."""
        rule = WindSpeed(name="storm", kind="mean-wind", unit="m/s", notice=self.storm_m_s)
        return rule.model_copy(update={"name": STORM})


# These apply to the sensors that no rule of the same kind covers.
DEFAULT_RULES = (
    SensorRule(name="sensor-fault", kind="sensor-fault", warning=30, off_delay_s=300),
    SensorRule(name="silent-sensor", kind="silent-sensor", warning=30),
    SensorRule(name="silent-site", kind="silent-site", critical=30, off_delay_s=10),
)
# It is slow enough to outlast a queue of lorries, a storm and GNSS multipath.
DEFAULT_GAP = Gap(
    name="unexpected-shape",
    unit="mm",
    warning=10,
    window_s=6 * 3600,
    on_delay_s=86_400,
    off_delay_s=6 * 3600,
    capture=False,
)


def _classes_with_a_kind(base: type[Rule]) -> Iterator[type[Rule]]:
    for subclass in base.__subclasses__():
        if "kind" in subclass.model_fields and subclass is not QuantityLimit:
            yield subclass
        yield from _classes_with_a_kind(subclass)


RULE_CLASSES = tuple(_classes_with_a_kind(Rule))
_CLASS_OF_KIND = {
    kind: rule_class
    for rule_class in RULE_CLASSES
    for kind in get_args(rule_class.model_fields["kind"].annotation)
}


def _with_kind_and_name(table: object) -> object:
    if not isinstance(table, dict):
        return table
    kinds = list(dict.fromkeys([*_CLASS_OF_KIND, *by_kind([*OUTPUT_KINDS, *INDICATOR_KINDS])]))
    if (kind := hyphenated(table.get("kind"))) not in kinds:
        problem = f"there is no kind '{table['kind']}'" if "kind" in table else "kind is missing"
        raise ValueError(f"{problem}. Use one of {', '.join(kinds)}")
    return {"name": kind} | table | {"kind": kind}


def _class_name(rule: object) -> str:
    """The name of the class for a rule, or for the table of one."""
    kind = rule["kind"] if isinstance(rule, dict) else getattr(rule, "kind", None)
    return _CLASS_OF_KIND.get(
        kind, IndicatorLimit if kind in by_kind(INDICATOR_KINDS) else OutputLimit
    ).__name__


_TAGGED_CLASSES = tuple(Annotated[rule_class, Tag(rule_class.__name__)] for rule_class in RULE_CLASSES)
_ANY_RULE: Any = Annotated[Union[_TAGGED_CLASSES], Discriminator(_class_name)]  # noqa: UP007

# The type of one `[[alarm]]` table: whichever subclass of `Rule` its `kind` names.
AlarmRule = Annotated[
    Rule,
    GetPydanticSchema(lambda _, handler: handler.generate_schema(_ANY_RULE)),
    BeforeValidator(_with_kind_and_name),
]


class SiteWithAlarms(EstimatedSite, Protocol):
    @property
    def alarms(self) -> Sequence[Rule]: ...

    @property
    def recipients(self) -> tuple[Recipient, ...]: ...


def has_default_gap_rule(site: SiteWithAlarms) -> bool:
    """Whether `DEFAULT_GAP` applies. A rule with a higher limit would miss a slow sag.

    It gives way to a rule of its own name, and to rules with limits as low on every position sensor.
    """
    own = [rule for rule in site.alarms if isinstance(rule, Gap)]
    as_low = [rule for rule in own if min(rule.limits) <= min(DEFAULT_GAP.limits)]
    unwatched = set(site.position_channels).difference(*(rule.targets(site) for rule in as_low))
    return bool(unwatched) and all(rule.name != DEFAULT_GAP.name for rule in own)


def gap_rules(site: SiteWithAlarms) -> list[Gap]:
    """The site's own gap rules, and the default where it applies."""
    return [rule for rule in all_rules(site) if isinstance(rule, Gap)]


def all_rules(site: SiteWithAlarms) -> list[Rule]:
    """The site's own rules and the defaults."""
    return [*site.alarms, *DEFAULT_RULES, *([DEFAULT_GAP] if has_default_gap_rule(site) else [])]


def alarm_names(site: SiteWithAlarms) -> list[str]:
    """The names of all alarms that the site can have, including those of the service itself."""
    return list(dict.fromkeys([*(rule.name for rule in all_rules(site)), *get_args(ConditionName)]))


def check_alarms(site: SiteWithAlarms) -> None:
    """Refuses a rule that applies to nothing, or a recipient of no rule. Either would look like safety."""
    for rule in site.alarms:
        try:
            rule.targets(site)
        except ValueError as error:
            raise ValueError(f"alarm '{rule.name}': {error}") from None
    check_recipients(site.recipients, set(alarm_names(site)))
