"""`twin score`: scores the product, the papers' networks and classical baselines on the same records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path

from models.evaluation.scores import SETTLING_S
from models.training.datasets import TooLittleData
from twin.config.site import Site
from twin.errors import SiteError
from twin.estimation.rate import at_rate_of
from twin.registry.storage import load_predictors
from twin.registry.version import ModelVersion
from twin.scoring.catalogue import choose
from twin.scoring.record_sources import Simulation, against_position_sensor, measured_record, stored_record
from twin.scoring.score_table import ScoreTable
from twin.scoring.scores import scored_rows
from twin.scoring.spooled_record import SpooledRecord
from twin.scoring.training_data import TrainingData
from twin.scoring.withheld import EACH, score_withheld
from twin.util.progress import Progress, ignore_progress

_FEWEST_ROWS = 10


@dataclass(frozen=True)
class Files:
    """Folders from `twin simulate`, one record each; or with `against`, the files of one measured record.

    `against` is the sensor to withhold, or "each" for every one in turn.
    """

    paths: Sequence[Path]
    against: str | None = None


def score(
    site: Site,
    records: Simulation | Files,
    methods: Sequence[str] = (),
    training_records: int = 1,
    thoroughness: float = 1.0,
    progress: Progress = ignore_progress,
) -> ScoreTable:
    """With no `methods`, it scores the product and the classical baselines that the site's sensors allow.

    The methods estimate displacement, so only a position sensor can be their truth. With an FE model, a
    withheld sensor of any kind is also predicted from the others.
    """
    specs, version = choose(site, methods), load_predictors(site)
    site = at_rate_of(site, version)
    against = records.against if isinstance(records, Files) else None
    table = ScoreTable(site.name, is_simulated=against is None)
    progress("Preparing the records", None)
    if isinstance(records, Files) and against is not None:
        _check_against(site, against, methods)
        measured, source = measured_record(site, records.paths, version.zeros), records.paths[0]
        if version.model:
            progress("Predicting each sensor from the others", None)
            table.add_withheld(score_withheld(version, measured), against)
        if not _is_position_sensor(site, against):
            if table.withheld:
                return table
            raise SiteError(
                f"{source}: these records have no readings of {'any sensor' if against == EACH else against} "
                "to score. That takes 20 s without a gap, or 17 periods of the first vertical mode if that "
                "is longer, at one reading a second or more."
            )
        remaining = iter(
            [("measured", _long_enough(against_position_sensor(measured, against, source), source))]
        )
    else:
        remaining = _records_by_kind(site, version, records)
    first = next(remaining)  # so that a fault in the records is reported before any long training

    simulation = records if isinstance(records, Simulation) else Simulation()
    training = TrainingData(site, version, simulation.scenarios, training_records, thoroughness, progress)
    prepared = {}
    for name, spec in specs.items():
        progress(f"Preparing {name}", None)
        try:
            prepared[name] = spec.prepare(training)
        except TooLittleData as reason:
            raise SiteError(f"{site.path}: {name} cannot be trained: {reason}. Leave it out.") from reason

    table.notes[:0] = _notes(site, against, thoroughness)
    for number, (kind, record) in enumerate(chain([first], remaining), 1):
        for name, method in prepared.items():
            progress(f"Scoring {kind}, at record {number}, {name}", None)
            table.add(kind, name, method.estimate(record), record)
    for name, method in prepared.items():
        for kind, scores in method.own_scores.items():
            table.scores.setdefault(kind, {})[name] = scores
        if method.training_s is not None:
            table.training_s[name] = method.training_s
    return table


def _is_position_sensor(site: Site, name: str) -> bool:
    return any(channel.sensor == name for channel in site.position_channels)


def _check_against(site: Site, against: str, methods: Sequence[str]) -> None:
    """Raises, before any record is read, unless the site allows this sensor to be withheld."""
    sensors = list(dict.fromkeys(channel.sensor for channel in site.filter_channels))
    if against not in (*sensors, EACH):
        raise SiteError(
            f"{site.path} has no sensor '{against}' on the structure. It has: {', '.join(sensors)}."
        )
    if _is_position_sensor(site, against):
        return
    if not site.structure:
        raise SiteError(
            f"{site.path} has no [structure], and it takes a model to predict one sensor from the others. "
            "Without one, --against takes a gnss or displacement sensor."
        )
    if len(sensors) < 2:
        raise SiteError(f"{site.path} has no other sensor on the structure to predict {sensors[0]} from.")
    if methods:
        raise SiteError("The methods estimate displacement. Leave out --method, or name a position sensor.")


def _records_by_kind(
    site: Site, version: ModelVersion, records: Simulation | Files
) -> Iterator[tuple[str, SpooledRecord]]:
    """Yields one record at a time, with the name of the kind of records that it is pooled with."""
    if isinstance(records, Simulation):
        if not site.structure:
            raise SiteError(
                f"{site.path} has no [structure] to simulate. Score measured records against one of its "
                f"position sensors: twin score {site.folder} FILE... --against SENSOR"
            )
        for scenario in records.scenarios:
            for record in records.simulate(site, scenario):
                yield scenario, _long_enough(record, scenario)
    else:
        for folder in records.paths:
            yield "stored", _long_enough(stored_record(site, folder, version.zeros), folder)


def _long_enough(record: SpooledRecord, name: object) -> SpooledRecord:
    """Returns the record, or raises if it has too few rows to score."""
    counts = (len(scored_rows(record, period)[0]) for period in record.truth.periods(record.stretch_ns))
    if not any(count >= _FEWEST_ROWS for count in accumulate(counts)):
        raise SiteError(
            f"{name}: the record is too short. Its first {SETTLING_S:.0f} s are not scored, "
            f"and {_FEWEST_ROWS} estimates must follow."
        )
    return record


def _notes(site: Site, against: str | None, thoroughness: float) -> Iterator[str]:
    if against is not None:
        yield f"The truth is the sensor {against}, which no method read. Its own error is in every figure."
        if any(channel.zero is None for channel in site.channels if channel.sensor == against):
            yield f"{against} has no zero, so only the dynamic part is comparable. Set one with: twin zero"
    if thoroughness < 1:
        yield f"The methods that learn had {thoroughness:g} of their full training, so they may do better."
