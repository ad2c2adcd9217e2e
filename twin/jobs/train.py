"""`twin train`: predictors from the bridge's own records, taught by its position sensors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from models.arrays import pick
from models.cards import Label
from models.training.records import Record
from streams.block import Block, concatenate
from streams.grid import Grid, choose_grid
from twin.calibration import calibrations
from twin.errors import SiteError
from twin.estimation.physics import KinematicPhysics
from twin.estimation.zeros import Zeros, is_relative
from twin.health import Health
from twin.learning import lessons
from twin.learning.history import History
from twin.predictors import read_current, still_valid, store_predictors
from twin.progress import Progress, quietly
from twin.recordings import Recordings
from twin.report.wording import moment
from twin.results import Series
from twin.sensors import POSITION_KINDS, Channel
from twin.site import Site

_OUTAGE_ROWS, _LEAD_ROWS = 3000, 300
_STEPS = 1500


def train(site: Site, files: Sequence[Path], progress: Progress = quietly) -> lessons.Trained:
    """Stores a new version. Predictors that these records cannot teach are kept from the current one."""
    lessons.need_training_extra()
    recordings, stored = Recordings(site, files), read_current(site)
    current = still_valid(site, stored)
    grid, _ = choose_grid(recordings.fastest, site.estimate.rate_hz)
    zeros = Zeros(site, current.zeros)
    history = History(grid, [each.name for each in site.channels_of(*POSITION_KINDS)])
    health = Health(site, grid)
    for rows in lessons.aligned(site, grid, recordings.slices()):
        believed = np.isfinite(health.screen(rows, zeros.apply(rows)).zeroed.values)
        history.add(Block(rows.channels, rows.time_ns, np.where(believed, rows.values, np.nan)))
        progress(f"Reading, at {moment(int(rows.time_ns[-1]))}", None)

    teachers = _teachers(site, history.runs)
    if not teachers:
        raise SiteError(
            f"{files[0]}: these records have no displacement to learn from. "
            "Give records that include a gnss or displacement sensor of the site."
        )
    trained = _Course(site, grid, zeros, teachers, history).teach(progress)
    if not trained.predictors:
        raise SiteError(
            f"{files[0]}: no predictor can be learned from these records. {' '.join(trained.notes)}"
        )
    trained.notes = recordings.notes + trained.notes

    kept = {each.name: each for each in (*current.predictors, *trained.predictors)}
    if dropped := [each.name for each in stored.predictors if each.name not in kept]:
        trained.notes.append(f"Dropped, as a sensor's settings have changed: {', '.join(dropped)}.")
    anchors = {each.name for each in site.channels_of("gnss", "strain")}
    taken = current.zeros | {name: zero for name, zero in zeros.taken().items() if name in anchors}
    labels = [each.card.label for each in trained.predictors]
    used = set(taken).union(*(each.channels for each in labels), *(each.assumed_zeros for each in labels))
    known = current.calibrations | {name: its for name, its in calibrations(site).items() if name in used}
    trained.version = store_predictors(
        site, replace(current, predictors=tuple(kept.values()), zeros=taken, calibrations=known)
    )
    return trained


def _teachers(site: Site, runs: list[Block]) -> dict[Series, Channel]:
    """For each series, the most precise position sensor that the records hold."""
    teachers: dict[Series, Channel] = {}
    for series in site.series(with_model=bool(site.structure)):
        for channel in site.channels_at(series, *POSITION_KINDS):
            # Among surveyed sensors of a model, one with no zero cannot say where its point is.
            placed = channel.zero is not None or not site.structure or is_relative(site)
            if placed and sum(np.isfinite(run.columns([channel.name])).sum() for run in runs) >= 10:
                teachers.setdefault(series, channel)
    return teachers


@dataclass(frozen=True)
class _Course:
    site: Site
    grid: Grid
    zeros: Zeros
    teachers: dict[Series, Channel]
    history: History

    def teach(self, progress: Progress) -> lessons.Trained:
        from models.training.bnn import train_bnn
        from models.training.mfnn import train_mfnn
        from models.training.mha_bilstm import train_mha_bilstm

        site, trained = self.site, lessons.Trained()
        if channels := lessons.weather_channels(site):
            progress("Training the BNN", None)
            records = self._records(channels)
            trained.attempt("BNN", partial(train_bnn, records, records, self._label(channels)))
        if gauges := tuple(channel.name for channel in site.channels_of("strain")):
            effort = lessons.effort(progress, "MFNN", _STEPS)
            trained.attempt("MFNN", partial(train_mfnn, self._records(gauges), self._label(gauges), effort))
        shaken = {
            each: its[0].name for each in self.teachers if (its := site.channels_at(each, "accelerometer"))
        }
        if shaken and not site.structure:  # a model's own was trained on far more than any record holds
            progress("Rehearsing outages of the position sensors", None)
            label = Label(origin="measured", channels=tuple(shaken.values()), series=tuple(shaken))
            hop = lessons.HOP if self.grid.step_s <= 0.1 else 1  # slower rows leave no delay to spend
            settings = (self.grid.step_s, hop, lessons.effort(progress, "MHA-BiLSTM", _STEPS))
            trained.attempt(
                "MHA-BiLSTM", partial(train_mha_bilstm, self._outages(label), label, "alone", *settings)
            )
        if not (trained.predictors or trained.notes):
            trained.notes.append("The site has no strain, wind or weather sensor to learn from.")
        return trained

    def _label(self, channels: tuple[str, ...]) -> Label:
        taken = self.zeros.taken()
        assumed = {
            each.name: taken[each.name].value if each.zero is None else each.zero
            for each in self.teachers.values()
        }
        assumed |= {
            each.name: each.zero or 0.0 for each in self.site.channels_of("strain") if each.name in channels
        }
        return Label(origin="measured", channels=channels, series=tuple(self.teachers), assumed_zeros=assumed)

    def _records(self, channels: tuple[str, ...]) -> list[Record]:
        names = [channel.name for channel in self.teachers.values()]
        return [
            Record(run.time_ns, run.columns(channels), self.zeros.in_hindsight(run).columns(names), number)
            for number, run in enumerate(self.history.runs)
        ]

    def _outages(self, label: Label) -> list[Record]:
        """The filter's errors with the position sensors withheld, against its own estimate with them."""
        site, step_ns = self.site, self.grid.step_ns
        physics, series = KinematicPhysics(site, self.grid.step_s), site.series(with_model=False)
        columns = np.array([series.index(Series._make(each)) for each in label.series])
        positions = [channel.name for channel in site.channels_of(*POSITION_KINDS)]
        rows = self.zeros.in_hindsight(concatenate(self.history.latest))
        breaks = np.flatnonzero(np.diff(rows.time_ns) != step_ns) + 1
        records: list[Record] = []
        for run in np.split(np.arange(len(rows)), breaks):
            for part in (
                np.array_split(run, max(1, len(run) // _OUTAGE_ROWS)) if len(run) > 3 * _LEAD_ROWS else ()
            ):
                physics.filter.restart()
                aided, _ = physics.run(rows.rows(part))
                truth_m = pick(np.where(aided.unanchored, np.nan, aided.value_m), columns)
                outage = lessons.without(rows.rows(part), positions, start=_LEAD_ROWS)
                records.append(
                    lessons.filter_errors(
                        site, physics, outage, truth_m, label, self.grid.step_s, len(records)
                    )
                )
        return records
