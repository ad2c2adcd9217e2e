"""Makes the candidate: an updated model with fine-tuned networks, and predictors from measurements."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from fem.modal import ModalModel
from fem.updating import Measured
from models.cards import BnnCard, Memory, MhaBiLstmCard
from models.training.records import FOLDS
from streams.block import Floats, Mask, Times
from streams.grid import choose_grid
from streams.times import DAY_NS
from twin.errors import SiteError
from twin.jobs.update import fit_afresh, is_believable, multiplied
from twin.layout import Layout
from twin.learning import lessons
from twin.learning.course import Course
from twin.learning.curriculum import TRAINING
from twin.learning.teaching import teach
from twin.predictors import Predictor, PredictorSet
from twin.progress import Progress
from twin.report.wording import moment
from twin.retraining.evidence import Evidence
from twin.retraining.gate import slow_contest
from twin.retraining.provenance import Acceptance
from twin.site import Site

_FINE_TUNING = 0.15  # of the work of commissioning
_REFITTING = 0.3  # of that of `twin train`
_LEAST_SHIFT = 0.002  # in any of the lowest frequencies, for a new model to be worth its networks
_LOWEST_MODES = 20
_MASS_UNCERTAINTY = 0.05
_FIRST_BNN_NS = 3 * DAY_NS  # less cannot tell the temperature from its lags
_BASELINE_S = 20 * 86_400  # with less, another season looks like a change
_FORMING_NS = 42 * DAY_NS  # after its first lesson, the baseline takes no more, however few it has had


@dataclass
class Candidate:
    predictors: PredictorSet
    baseline: PredictorSet | None = None  # the current version, with a baseline that has seen more
    modes_hz: tuple[tuple[float, float], ...] = ()
    notes: list[str] = field(default_factory=list)


def update_the_twin(
    candidate: Candidate, evidence: Evidence, modes: Sequence[Measured], progress: Progress
) -> None:
    site, current = evidence.site, candidate.predictors
    if not (current.layout and current.model):
        return None
    base = commissioned_factors(current) or {}
    if not modes:
        return candidate.notes.append("The model stays as it is: no mode stands out from the noise.")
    try:
        fit = fit_afresh(_sure_of_its_masses(site, current.layout), modes, site.update.method, progress, base)
    except SiteError as error:
        return candidate.notes.append(f"The model stays as it is. {error}")
    if not is_believable(fit):
        return candidate.notes.append(
            f"The model stays as it is: at its best it misses the modes by {fit.misfit_ratio:.1f} times what "
            "their errors explain. Let other parameters change, in [update]."
        )
    layout = current.layout.with_factors(multiplied(base, fit.factors))
    if _largest_shift(current.model, twin := layout.solve()) < _LEAST_SHIFT:
        return candidate.notes.append("The model stays as it is: it still fits the modes.")

    progress("Solving the twin's variants", None)
    with ThreadPoolExecutor(2) as pool:  # each solve has a process of its own
        bridges = list(pool.map(layout.solve, [(TRAINING, each) for each in range(FOLDS)]))
    measured = [evidence.zeros.in_hindsight(each) for each in evidence.liveliest(evidence.lessons, 2)]
    measured = measured if evidence.grid.step_ns == _simulated_step_ns(evidence) else []
    trained = teach(
        site, twin, bridges, _FINE_TUNING * site.retrain.thoroughness, progress, current, measured
    )
    tuned = [_with_what_it_earned(each, current) for each in trained.predictors]
    predictors = {each.name: each for each in (*current.predictors, *tuned)}
    candidate.predictors = replace(current, predictors=tuple(predictors.values()), model=twin, layout=layout)
    candidate.modes_hz = tuple((each.measured_hz, each.model_hz) for each in fit.modes)
    return candidate.notes.extend(trained.notes)


def commissioned_factors(current: PredictorSet) -> dict[str, float] | None:
    kept = current.provenance.commissioned_factors
    return current.layout.factors if kept is None and current.layout else kept


def _sure_of_its_masses(site: Site, layout: Layout) -> Site:
    """Frequencies cannot tell more mass from less stiffness, but a bridge in service gains little mass."""
    settings = site.update
    stated = settings.uncertainty if "uncertainty" in settings.model_fields_set else {}
    if not isinstance(stated, dict):
        return site
    masses = [name for name in settings.parameters or layout.parameters if name.endswith("mass")]
    uncertainty = dict.fromkeys(masses, _MASS_UNCERTAINTY) | stated
    return site.model_copy(update={"update": settings.model_copy(update={"uncertainty": uncertainty})})


def refit(
    candidate: Candidate, evidence: Evidence, current: PredictorSet, alarmed: Mask, progress: Progress
) -> None:
    """From the measurements alone. `alarmed` marks the rows of `evidence.slow` that no BNN may learn."""
    site, names = evidence.site, {each.name for each in (*current.predictors, *current.accepted_bnns)}
    start, thoroughness = _start(current, evidence), _REFITTING * site.retrain.thoroughness
    course = Course(site, evidence.grid, evidence.zeros, evidence.teachers, progress, start, thoroughness)

    is_lesson = evidence.is_lesson
    slow = evidence.slow.rows(is_lesson & ~alarmed)
    if (is_lesson & alarmed).any():
        first_ns = int(evidence.slow.time_ns[alarmed][0])
        candidate.notes.append(
            f"The BNN learns nothing from under the alarm that began at {moment(first_ns)}. "
            f"If the change is in order, run: twin accept {site.folder} --by NAME"
        )
    if len(slow) and ("bnn-measured" in names or np.ptp(slow.time_ns) >= _FIRST_BNN_NS):
        course.bnn([slow], [slow] if evidence.swing is None else evidence.lessons)
        candidate.baseline = _extended_baseline(course, evidence, current, alarmed)
    elif len(slow) and lessons.weather_channels(site):
        candidate.notes.append("No measured BNN: the first needs four days of records.")
    if not site.structure or "mfnn-measured" in names:  # else the model's own knows far more shapes
        course.mfnn(
            [evidence.slow.rows(is_lesson), *(evidence.lessons if evidence.swing is not None else ())]
        )
    course.mha_bilstm(evidence.lessons)
    candidate.notes += course.trained.notes

    new = [_with_swing(each, evidence) for each in course.trained.predictors]
    if any(each.card.kind == "bnn" for each in new):
        contest = slow_contest(evidence, current, course.added_to(current, new))
        if contest and contest.change >= 0:
            candidate.notes.append("The BNN stays as it is: a new one did no better on the held-out days.")
            new = [each for each in new if each.card.kind != "bnn"]
    if new:
        candidate.predictors = course.added_to(candidate.predictors, new)


def keeping_what_was_accepted(candidate: Candidate, current: PredictorSet) -> PredictorSet:
    new, source = candidate.predictors, candidate.baseline or current
    if source is current and new.bnn_digest == current.bnn_digest:
        return new
    acceptance = source.acceptance or Acceptance(version=current.version)
    return replace(
        new,
        acceptance=acceptance,
        accepted=source.accepted_bnns,
        zeros=source.zeros | new.zeros,
        calibrations=source.calibrations | new.calibrations,
    )


def _extended_baseline(
    course: Course, evidence: Evidence, current: PredictorSet, alarmed: Mask
) -> PredictorSet | None:
    """No gate judges it, so it learns the held-out days too. Else weekly files never teach it a Sunday."""
    slow = evidence.slow.rows((evidence.slow.time_ns >= evidence.since_ns) & ~alarmed)
    if not len(slow := slow.rows(_joins_the_baseline(current, slow.time_ns))):
        return None
    course = replace(course, start=current.as_accepted, trained=lessons.Trained())
    course.bnn([slow], [slow] if evidence.swing is None else evidence.stretches)
    for bnn in (_with_swing(each, evidence) for each in course.trained.predictors):
        return _with_baseline(replace(course.added_to(current, [bnn]), predictors=current.predictors), bnn)
    return None


def _joins_the_baseline(current: PredictorSet, time_ns: Times) -> Mask:
    """Of rows at these times."""
    first_ns = time_ns[:1]
    for card in (each.card for each in current.accepted_bnns if each.is_measured):
        is_young = current.acceptance and current.acceptance.is_forming
        if not (is_young and isinstance(card, BnnCard) and card.memory):
            return np.zeros(len(time_ns), bool)
        first_ns = np.array(card.memory.time_ns[:1])
    return time_ns < first_ns + _FORMING_NS


def _with_baseline(current: PredictorSet, bnn: Predictor) -> PredictorSet:
    """The BNN of a bridge's first weeks joins the baseline, as its first frequencies do. No later one does.

    A simulated one may well estimate better. But it is as unsure as bridges differ from their models, and
    would let a sag of centimetres pass.
    """
    settled_m = {
        point: {axis: gap for axis, gap in its.items() if (point, axis) not in bnn.card.label.series}
        for point, its in (current.acceptance.settled_m if current.acceptance else {}).items()
    }
    seen_s = bnn.card.memory.seen_s if isinstance(bnn.card, BnnCard) and bnn.card.memory else np.inf
    return replace(
        current,
        acceptance=Acceptance(settled_m=settled_m, is_forming=seen_s < _BASELINE_S),
        accepted=(*(each for each in current.accepted_bnns if not each.is_measured), bnn),
    )


def _start(current: PredictorSet, evidence: Evidence) -> PredictorSet:
    """The baseline's BNN has seen the most while it forms, and where no measured one has passed the gate."""
    start = _settled(current)
    if _joins_the_baseline(current, evidence.slow.time_ns).any() or not any(
        each.is_measured for each in current.bnns
    ):
        others = (each for each in current.predictors if each.card.kind != "bnn")
        start = replace(current, predictors=(*others, *current.accepted_bnns))
    return replace(
        start, predictors=tuple(_less_what_is_held_out(each, evidence) for each in start.predictors)
    )


def _less_what_is_held_out(predictor: Predictor, evidence: Evidence) -> Predictor:
    """A BNN may remember rows that an earlier pass learned, and that this one's gate will judge by."""
    if not (isinstance(card := predictor.card, BnnCard) and (memory := card.memory)):
        return predictor
    time_ns = np.array(memory.time_ns)
    kept = (time_ns < evidence.cut_ns) | (time_ns > evidence.slow.time_ns[-1])
    memory = Memory(
        time_ns=tuple(time_ns[kept].tolist()),
        features=memory.features[kept],
        target_m=memory.target_m[kept],
        seen_s=memory.seen_s * kept.mean(),
    )
    return Predictor(card.model_copy(update={"memory": memory if kept.any() else None}), predictor.onnx)


def _with_what_it_earned(tuned: Predictor, current: PredictorSet) -> Predictor:
    """A few new records lack the strongest motion of commissioning, and say less of a correction's worth."""
    old = next((each.card for each in current.predictors if each.name == tuned.name), None)
    if not (isinstance(old, MhaBiLstmCard) and isinstance(card := tuned.card, MhaBiLstmCard)):
        return tuned
    if old.label != card.label:  # it has begun afresh
        return tuned
    earned = {
        "highest_level": max(old.highest_level, card.highest_level),
        "weight": old.weight + _FINE_TUNING * (card.weight - old.weight),
    }
    return Predictor(card.model_copy(update=earned), tuned.onnx)


def _simulated_step_ns(evidence: Evidence) -> int:
    return choose_grid(None, evidence.site.estimate.rate_hz)[0].step_ns


def _largest_shift(old: ModalModel, new: ModalModel) -> float:
    count = min(_LOWEST_MODES, len(old.frequency_hz), len(new.frequency_hz))
    return float(np.abs(new.frequency_hz[:count] / old.frequency_hz[:count] - 1).max())


def _settled(current: PredictorSet) -> PredictorSet:
    """After an accepted change, the storms that the BNN remembers move to where the bridge now stands."""
    if not current.acceptance or current.as_accepted.bnn_digest != current.bnn_digest:
        return current
    settled_m = current.acceptance.settled_m

    def moved(predictor: Predictor) -> Predictor:
        if not (isinstance(card := predictor.card, BnnCard) and card.memory):
            return predictor
        shift_m = np.array([settled_m.get(point, {}).get(axis, 0.0) for point, axis in card.label.series])
        return _remembering(predictor, card.memory.target_m + np.r_[shift_m, 0 * shift_m])

    return replace(current, predictors=tuple(map(moved, current.predictors)))


def _with_swing(predictor: Predictor, evidence: Evidence) -> Predictor:
    """Means do not swing, so each that the BNN remembers gets its period's standard deviation instead."""
    if not (isinstance(card := predictor.card, BnnCard) and card.memory and evidence.swing):
        return predictor
    _, in_memory, in_swing = np.intersect1d(card.memory.time_ns, evidence.swing.time_ns, return_indices=True)
    target_m = card.memory.target_m.copy()
    names = [each.name for each in evidence.teachers.values()]
    target_m[in_memory, len(names) :] = evidence.swing.columns(names)[in_swing]
    return _remembering(predictor, target_m)


def _remembering(bnn: Predictor, target_m: Floats) -> Predictor:
    assert isinstance(bnn.card, BnnCard)
    assert bnn.card.memory
    memory = bnn.card.memory.model_copy(update={"target_m": target_m})
    return Predictor(bnn.card.model_copy(update={"memory": memory}), bnn.onnx)
