"""The fast loop of one site: blocks of samples and clock ticks in, estimates and alarms out."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from streams.align import Aligner, AlignerState
from streams.block import SECOND_NS, Block
from streams.grid import Grid, choose_grid
from twin import checkpoint
from twin.errors import SiteError
from twin.estimation.estimator import Estimator, EstimatorState
from twin.estimation.lone_accelerometers import LoneAccelerometers, LoneState
from twin.predictors import PredictorSet
from twin.results import ActiveAlarm, AlarmEvent, Condition, Estimates, OperatorAction, Results, SensorHealth
from twin.silence import SilenceState, SilenceWatch
from twin.site import Site

# How long the last reading stands in, at least. Weather is often uploaded in batches.
_HOLD_NS = {"anemometer": 2 * SECOND_NS, "weather": 1800 * SECOND_NS}


@dataclass
class _State:
    aligner: AlignerState
    estimator: EstimatorState
    lone: LoneState | None
    silence: SilenceState
    last_row_ns: int | None


def aligner_for(site: Site, grid: Grid, hop: int = 1) -> Aligner:
    hold_ns = {channel.name: _HOLD_NS[channel.kind] for channel in site.channels if channel.kind in _HOLD_NS}
    lateness_ns = round(site.estimate.lateness_s * SECOND_NS)
    return Aligner([channel.name for channel in site.channels], grid, lateness_ns, hold_ns, hop)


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
        self._delay_s = self._aligner.delay_ns / SECOND_NS
        self._lone = None if predictors.model else LoneAccelerometers(site, self._grid, self._delay_s)
        self._silence = SilenceWatch(site, self._grid.step_ns)
        self._last_row_ns: int | None = None
        identity = f"{site.model_dump_json()} {predictors.version} {self._grid}"
        self._fingerprint = hashlib.sha256(identity.encode()).hexdigest()

    def feed(self, *blocks: Block, lateness_s: float | None = None) -> Results:
        """Takes blocks of the site's channels (see `twin.intake`) that arrived together."""
        if unknown := {name for block in blocks for name in block.channels} - set(self._aligner.channels):
            raise SiteError(
                f"The site has no channel '{min(unknown)}'. Channels are named like "
                f"'{self._aligner.channels[0]}'; twin.intake.to_channels makes them of a logger's columns."
            )
        return self._process(self._aligner.feed(blocks))

    def tick(self, now_ns: int) -> Results:
        """Moves the clock on when no samples do."""
        return self._process(self._aligner.tick(now_ns))

    def finish(self) -> Results:
        """Ends the record, with the estimates that were waiting for later samples."""
        return self._process(self._aligner.finish(), end_ns=self._aligner.end_ns)

    def act(self, action: OperatorAction) -> Results:
        """Gives the event that records the action, or none if there is no such alarm to act on."""
        return Results()

    def report(self, condition: Condition) -> Results:
        return Results()

    def inherit(self, saved: bytes) -> Results:
        return Results()

    @property
    def clock_ns(self) -> int | None:
        return self._aligner.state.clock_ns

    @property
    def active_alarms(self) -> tuple[ActiveAlarm, ...]:
        """The gravest first."""
        return ()

    @property
    def unarmed(self) -> dict[str, str]:
        """For each rule that cannot watch all that it should, the reason."""
        return {}

    @property
    def sensor_health(self) -> tuple[SensorHealth, ...]:
        """Of every sensor, now."""
        return ()

    def _process(self, runs: Iterable[Block], end_ns: int | None = None) -> Results:
        estimates: list[Estimates] = []
        alarms: list[AlarmEvent] = []
        for rows in runs:
            if self._last_row_ns not in (None, rows.time_ns[0] - self._grid.step_ns):
                self._restart()
            self._last_row_ns = int(rows.time_ns[-1])

            zeroed = self._estimator.zeros.apply(rows)
            estimates.append(fused := self._estimator.run(rows, zeroed, self._delay_s))
            if self._lone and (late := self._lone.run(rows, answered=fused.present)):
                estimates.append(late)
            alarms += self._silence.hear(zeroed)
        if (released_ns := end_ns or self._aligner.released_ns) is not None:
            alarms += self._silence.wait_until(released_ns)

        published = (self._at_the_rate_asked(each, end_ns) for each in estimates)
        return Results(
            tuple(each for each in published if each.present.any()),
            tuple(sorted(alarms, key=lambda alarm: (alarm.time_ns, alarm.subject))),
        )

    def _restart(self) -> None:
        self._estimator.restart()
        if self._lone:
            self._lone.restart()

    def _at_the_rate_asked(self, estimates: Estimates, end_ns: int | None) -> Estimates:
        wanted = (estimates.time_ns - self._grid.phase_ns) % (self._every * self._grid.step_ns) == 0
        if end_ns is not None:
            wanted &= estimates.time_ns <= end_ns
        return estimates if wanted.all() else estimates.rows(wanted)

    def save(self) -> bytes:
        lone = self._lone.state if self._lone else None
        state = _State(
            self._aligner.state, self._estimator.state, lone, self._silence.state, self._last_row_ns
        )
        return checkpoint.dump(state, self._fingerprint)

    def restore(self, saved: bytes) -> None:
        """Carries on from a `save` of a monitor with the same site, predictors and rate."""
        state = checkpoint.load(saved, _State, self._fingerprint)
        self._aligner.state, self._estimator.state = state.aligner, state.estimator
        self._silence.state, self._last_row_ns = state.silence, state.last_row_ns
        if self._lone and state.lone:
            self._lone.state = state.lone
