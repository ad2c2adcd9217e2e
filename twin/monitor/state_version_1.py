"""Migrates a monitor's state from format version 1, which the first release wrote, to components.

Version 1 is one nested tree, with one fingerprint of all the settings. If that matches, each branch becomes
the state of its component, and the monitor carries on exactly. Otherwise nothing tells which setting has
changed, and only the alarms, the captures and the provisional zeros carry over.

The strings that index the tree are the tags of version 1, and must never change.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fem.builders.truss import TrussBridge
from models.offsets import OffsetState
from models.statespace.priors import DEFAULT_PRIORS
from streams.timing.grid import Grid
from twin.alarms.latches import LatchState
from twin.config.alarm_rules import DEFAULT_GAP, gap_rules, has_default_gap_rule
from twin.config.site import Site
from twin.registry.version import ModelVersion
from twin.site.calibration import Calibration, calibrations
from twin.util.components import Component, SavedComponent, SavedComponents
from twin.util.state_codec import Encoded, encode

_States = Iterator[tuple[str, Encoded]]  # by the keys of the components

_PREDICTOR_LISTS = {"mha_bilstm": "windows", "mfnn": "strains", "bnn": "weather"}


def fingerprint(
    site: Site, grid: Grid, predictors: ModelVersion, next_predictors: ModelVersion | None
) -> str:
    """The fingerprint that version 1 has for these settings."""
    # Version 1 filled in a truss's predicted η as it read the site file. The model's layout has that η.
    built = predictors.layout.structure if predictors.layout else None
    if (
        isinstance(site.structure, TrussBridge)
        and site.structure.eta is None
        and isinstance(built, TrussBridge)
    ):
        site = site.model_copy(update={"structure": replace(site.structure, eta=built.eta)})
    unknown = {"recipients", "priors"} if site.priors == DEFAULT_PRIORS else {"recipients"}
    text = (
        f"{site.model_dump_json(exclude=unknown)} "
        f"Grid(step_ns={grid.step_ns!r}, phase_ns={grid.phase_ns!r}) "
        f"{predictors.version} {next_predictors.version if next_predictors else None}"
    )
    return hashlib.sha256(text.encode()).hexdigest()


def migrate(state: Encoded, site: Site, components: Sequence[Component], is_match: bool) -> SavedComponents:
    """The saved states that these components may take. `is_match` says whether the fingerprint matches."""
    states = dict(_lasting_states(state, site))
    if is_match:
        states |= _other_states(state, site, components)
    return {
        component.key: SavedComponent(component.fingerprint, states[component.key])
        for component in components
        if component.key in states
    }


def _lasting_states(state: Encoded, site: Site) -> _States:
    yield "alarms/lifecycle", state["panel"]["board"]
    yield "alarms/captures", state["panel"]["captures"]
    # Each channel whose zero had been taken has its calibration, as JSON.
    zeros, now = state["zeros"], calibrations(site)
    offsets: OffsetState = zeros["state"].decode(OffsetState)
    channels = zip(zeros.tree["channels"], zeros.tree["calibrations"], strict=True)
    for column, (name, calibration) in enumerate(channels):
        if calibration and Calibration.model_validate_json(calibration) == now.get(name):
            yield f"zeros/{name}", encode(offsets.zero_of(column))


def _other_states(state: Encoded, site: Site, components: Sequence[Component]) -> _States:
    yield "aligner", state["aligner"]
    yield "aligner/hop", state["hop"]
    yield "aligner/last-row", state["last_row_ns"]
    yield "wind/gust", state["wind"][0]
    yield "wind/mean", state["wind"][1]
    for index, group in enumerate(("channels", "series", "wind")):
        yield f"statistics/{group}", state["tallies"][index]

    swap = state["succession"]
    yield "hot-swap", swap["progress"]
    yield from _pipeline_states("current/", swap["crew"], state, components)
    if swap.tree["successor"]:
        yield from _pipeline_states("successor/", swap["successor"], state, components)
        offsets: OffsetState = swap["successor"]["estimator"]["zeros"].decode(OffsetState)
        for column, channel in enumerate(site.channels):
            yield f"successor/zeros/{channel.name}", encode(offsets.zero_of(column))
    if has_default_gap_rule(site) and len(gap_rules(site)) > 1:  # In version 1 any gap rule replaced it.
        components = [component for component in components if f'"{DEFAULT_GAP.name}"' not in component.key]
    yield from _alarm_states(state["panel"], components)


def _pipeline_states(
    prefix: str, pipeline: Encoded, state: Encoded, components: Sequence[Component]
) -> _States:
    estimator = pipeline["estimator"]
    yield f"{prefix}health", pipeline["health"]
    yield f"{prefix}filter", estimator["filter"]
    yield f"{prefix}fusion", estimator["fuser"]
    yield f"{prefix}variance-inflation", estimator["residuals"]
    yield f"{prefix}zero-shape", estimator["zero_shape_m2"]
    for kind, tag in _PREDICTOR_LISTS.items():
        yield from _in_order(components, f"{prefix}predictors/{kind}-", estimator["fuser"][tag])
    yield from _in_order(components, f"{prefix}baseline/", pipeline["accepted_weather"])
    if state.tree["lone"]:  # The site has no FE model. Version 1 has one copy of these for both pipelines.
        integration = {"row_delay_s": state.tree["lone_delay_s"], "integrator": state.tree["lone"]}
        yield f"{prefix}double-integration", Encoded(integration, state.arrays)
        yield f"{prefix}out-of-band", state["too_quick"]


def _alarm_states(panel: Encoded, components: Sequence[Component]) -> _States:
    yield "alarms/liveness", panel["vitals"]
    yield "alarms/not-armed", panel["has_begun"]
    pairs = zip(panel.tree["means"], panel.tree["memories"], strict=True)
    evaluators = Encoded([{"means": means, "arrays": arrays} for means, arrays in pairs], panel.arrays)
    yield from _in_order(components, "alarms/evaluators/", evaluators)

    # One table holds the latches of all the rules, in the order of their components.
    latches: LatchState = panel["latches"].decode(LatchState)
    start = 0
    for component in components:
        if component.key.startswith("alarms/latches/"):
            stop = start + len(component.get_state().on)
            yield component.key, encode(latches.of_members(slice(start, stop)))
            start = stop


def _in_order(components: Sequence[Component], prefix: str, states: Encoded) -> _States:
    """Pairs a list of states with the components whose keys begin with `prefix`."""
    keys = [component.key for component in components if component.key.startswith(prefix)]
    for key, index in zip(keys, range(len(states.tree)), strict=True):
        yield key, states[index]
