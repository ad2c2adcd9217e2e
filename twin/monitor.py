"""The fast loop of one site: blocks of samples and clock ticks in, estimates and alarms out."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from streams.align import AlignerState, Rows
from streams.block import SECOND_NS, Block
from streams.grid import Grid, choose_grid
from twin import checkpoint
from twin.alarms.panel import Panel, PanelState, Standing
from twin.alarms.watches import Outlook
from twin.clocks import aligner_for
from twin.errors import SiteError
from twin.estimation.estimator import Estimator, EstimatorState
from twin.estimation.lone_accelerometers import LoneAccelerometers, LoneState
from twin.health import Health, HealthState
from twin.moving import Sums
from twin.predictors import PredictorSet
from twin.results import ActiveAlarm, Condition, Estimates, OperatorAction, Results, SensorHealth, Wind
from twin.site import Site
from twin.statistics import Period, Tallies
from twin.wind import Anemometry


@dataclass
class _State:
    aligner: AlignerState
    health: HealthState
    estimator: EstimatorState
    lone: LoneState | None
    wind: list[Sums]
    panel: PanelState
    tallies: list[list[Period]]
    last_row_ns: int | None


@dataclass
class _Legacy:
    panel: Standing


class Monitor:
    """A deterministic state machine: it does no I/O and never reads the wall clock.

    Its results do not depend on how the samples are cut into blocks, on their order within the site's
    `lateness_s`, or on a save and restore. `fastest` is the sampling of the site's fastest sensor, which
    matters only if that is slower than 10 Hz.
    """

    def __init__(self, site: Site, predictors: PredictorSet, fastest: Grid | None = None) -> None:
        self._grid, self._every = choose_grid(fastest, site.estimate.rate_hz)
        self._estimator = Estimator(site, predictors, self._grid)
        self._aligner = aligner_for(site, self._grid, self._estimator.hop)
        self._health = Health(site, self._grid, predictors.model)
        self._delay_s = self._aligner.delay_ns / SECOND_NS
        self._lone = None if predictors.model else LoneAccelerometers(site, self._grid, self._delay_s)
        self._wind = Anemometry(site, self._grid.step_ns)
        self._panel = Panel(Outlook.of(site, predictors, self._grid, self._wind.sensors))
        self._tallies = Tallies(site, self._estimator.series, self._wind.sensors, is_late=bool(self._lone))
        self._last_row_ns: int | None = None
        identity = f"{site.model_dump_json(exclude={'recipients'})} {predictors.version} {self._grid}"
        self._fingerprint = hashlib.sha256(identity.encode()).hexdigest()

    def feed(self, *blocks: Block, lateness_s: float | None = None) -> Results:
        """Takes blocks of the site's channels (see `twin.intake`) that arrived together.

        `lateness_s` is their source's own, in place of the site's.
        """
        if unknown := {name for block in blocks for name in block.channels} - set(self._aligner.channels):
            raise SiteError(
                f"The site has no channel '{min(unknown)}'. Channels are named like "
                f"'{self._aligner.channels[0]}'; twin.intake.to_channels makes them of a logger's columns."
            )
        return self._process(self._aligner.feed(blocks, _in_ns(lateness_s)))

    def tick(self, now_ns: int, lateness_s: float | None = None) -> Results:
        """Moves the clock on when no samples do."""
        runs = list(self._aligner.tick(now_ns, _in_ns(lateness_s)))
        if not runs and (released_ns := self._aligner.released_ns) is not None:
            self._panel.vitals.begin(released_ns)  # so that a site that never speaks is silent too
        return self._process(runs)

    def finish(self) -> Results:
        """Ends the record, with all that was waiting for later samples."""
        runs = self._aligner.finish()
        return self._process(runs, end_ns=self._aligner.end_ns)

    def _process(self, runs: Iterable[Rows], end_ns: int | None = None) -> Results:
        estimates: list[Estimates] = []
        winds: list[Wind] = []
        for rows in runs:
            if self._last_row_ns not in (None, rows.time_ns[0] - self._grid.step_ns):
                self._restart()
            self._last_row_ns = int(rows.time_ns[-1])

            zeroed = self._estimator.zeros.apply(rows)
            screened = self._health.screen(rows, zeroed)
            fused = self._estimator.run(screened.rows, screened.zeroed, self._delay_s)
            late = self._lone.run(screened.rows, answered=fused.present) if self._lone else None
            wind = self._wind.run(screened.rows)
            self._panel.run(zeroed, screened, fused.or_else(late) if late else fused, wind)
            self._tallies.add(screened.rows, made := [fused, late] if late else [fused], wind)
            estimates += made
            winds += [wind] if wind else []

        now_ns = end_ns or self._aligner.released_ns
        if now_ns is None:
            return Results()
        self._panel.wait_until(now_ns)
        if end_ns:
            self._panel.finish(end_ns)
        published = (self._at_the_rate_asked(each, end_ns) for each in estimates)
        return replace(
            self._panel.news(),
            estimates=tuple(each for each in published if each.present.any()),
            wind=tuple(winds),
            statistics=tuple(self._tallies.close(None if end_ns else now_ns)),
        )

    def _restart(self) -> None:
        self._estimator.restart()
        self._panel.restart()
        if self._lone:
            self._lone.restart()

    def _at_the_rate_asked(self, estimates: Estimates, end_ns: int | None) -> Estimates:
        wanted = (estimates.time_ns - self._grid.phase_ns) % (self._every * self._grid.step_ns) == 0
        if end_ns is not None:
            wanted &= estimates.time_ns <= end_ns
        return estimates if wanted.all() else estimates.rows(wanted)

    def act(self, action: OperatorAction) -> Results:
        """Gives the event that records the action, or none if there is no such alarm to act on."""
        self._panel.act(action)
        return self._panel.news()

    def report(self, condition: Condition) -> Results:
        """Raises or clears an alarm of the driver's own. Like `act`, it does not move the clock."""
        self._panel.report(condition)
        return self._panel.news()

    @property
    def clock_ns(self) -> int | None:
        return self._aligner.state.clock_ns

    @property
    def active_alarms(self) -> tuple[ActiveAlarm, ...]:
        """The gravest first."""
        return self._panel.active

    @property
    def unarmed(self) -> dict[str, str]:
        """For each rule that cannot watch all that it should, the reason."""
        return self._panel.unarmed

    @property
    def sensor_health(self) -> tuple[SensorHealth, ...]:
        """Of every sensor, now."""
        return tuple(self._panel.vitals.state.health)

    def save(self) -> bytes:
        state = _State(
            self._aligner.state,
            self._health.state,
            self._estimator.state,
            self._lone.state if self._lone else None,
            self._wind.state,
            self._panel.state,
            self._tallies.state,
            self._last_row_ns,
        )
        return checkpoint.dump(state, self._fingerprint)

    def restore(self, saved: bytes) -> None:
        """Carries on from a `save` of a monitor with the same site, predictors and rate."""
        state = checkpoint.load(saved, _State, self._fingerprint)
        self._aligner.state, self._health.state = state.aligner, state.health
        self._estimator.state, self._wind.state = state.estimator, state.wind
        self._panel.state, self._tallies.state = state.panel, state.tallies
        self._last_row_ns = state.last_row_ns
        if self._lone and state.lone:
            self._lone.state = state.lone

    def inherit(self, saved: bytes) -> Results:
        """Where `restore` refuses: a new monitor takes over the alarms, acknowledgements and shelves."""
        self._panel.inherit(checkpoint.load(saved, _Legacy, None).panel)
        return self._panel.news()


def _in_ns(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * SECOND_NS)
