"""Runs the current version and the candidate on the same rows, and compares their errors for the gate.

The comparisons are paired, so the sensors' own errors are the same for both versions and do not decide.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from fem.modal import ModalModel
from models.evaluation.paired_comparison import FEWEST_SAMPLES
from models.evaluation.scores import SETTLING_S, dynamic_part_across_gaps
from models.learning.segments import Complexes, Segmenter
from models.predictors.bnn import Bnn
from models.statespace.kriging import first_vertical_hz
from streams.block import Block, Floats
from streams.times import DAY_NS
from streams.timing.grid import Grid, choose_grid
from twin.config.site import Site
from twin.estimation.baseline import BaselineModel, in_batches
from twin.estimation.estimator import estimator_for
from twin.estimation.offsets import OffsetEstimator
from twin.estimation.rate import at_rate_of, resolves_vibration
from twin.registry.learned import NOTHING_LEARNED
from twin.registry.provenance import Comparison
from twin.registry.version import ModelVersion
from twin.retraining.dataset import RetrainingData
from twin.retraining.gate import retried_on_loss
from twin.retraining.leave_one_out import LEAST_SLOW_STANDARD_ERROR, leave_one_out, paired_comparison
from twin.simulation.records import solve_bridges
from twin.training import common
from twin.training.synthetic_data import simulation_runs
from twin.util.components import saved_states, take_over
from twin.util.progress import Progress

_GATE_SEED = 2**32 - 3  # begins the seeds of the gate's bridges and records, on which nothing is trained
_HELD_OUT_PIECES, _VIBRATION_PIECES = 3, 8
_EXTREME_S = 240.0
_ACCELEROMETERS_ONLY = "the shaking, from accelerometers alone"
_INTEGRATED_FROM = 0.5  # the factor on the first mode from which an accelerometer gives displacement
_CROSSING_HZ = 0.25  # On a short span it does so from here, where a crossing vehicle shows.
_STRONGEST_SHARE = 0.02  # of the lines of its spectra


class _VersionRunner:
    """Runs one version's estimator, from its initial state on each call."""

    def __init__(self, site: Site, version: ModelVersion, grid: Grid) -> None:
        self._estimator = estimator_for(site, version, grid)
        self._bnns = [bnn for bnn in self._estimator.fusion.predictors if isinstance(bnn, Bnn)]
        self._components = [*self._estimator.filter_components(), *self._estimator.other_components()]
        self._initial_states = saved_states(self._components)

    def __call__(self, rows: Block, zeroed: Block, before: Block | None = None) -> Floats:
        """Estimates (rows, series), with 0 where there is no estimate. `before` fills the weather's lags."""
        estimator = self._estimator
        take_over(self._components, self._initial_states)
        if before:
            for part, bnn in product(in_batches(before), self._bnns):
                bnn.run(part)
        # The last row is repeated to fill the last hop.
        padded = np.minimum(np.arange(len(rows) + -len(rows) % estimator.fusion.hop), len(rows) - 1)
        displacement = estimator.run(rows.rows(padded), zeroed.rows(padded), 0).prompt[0]
        return np.nan_to_num(displacement.value_m[: len(rows)])


def compare_versions(
    data: RetrainingData, current: ModelVersion, candidate: ModelVersion, progress: Progress
) -> list[Comparison]:
    """Makes all the comparisons that the records and the site allow."""
    site = data.site
    progress("Scoring both versions on the held-out records", None)
    comparisons = list(leave_one_out(data, current, candidate))
    has_new_networks = candidate.predictors != current.predictors
    if data.references or current.model:
        runners = [_VersionRunner(site, version, data.grid) for version in (current, candidate)]
        if data.references:
            comparisons += _on_held_out_records(data, runners)
        else:
            comparisons += _against_accelerometers(data, current, runners)
    if candidate.bnn_digest != current.bnn_digest and (of_bnns := compare_bnns(data, current, candidate)):
        comparisons.append(of_bnns)
    layout = candidate.layout
    if not (comparisons and layout and has_new_networks):
        return comparisons

    progress("Scoring both versions on a simulated storm and earthquake", None)
    site = at_rate_of(site, current)
    grid, _ = choose_grid(None, site.estimate.rate_hz)
    # What was learned of the real sensors does not hold for the simulated ones.
    runners = [
        _VersionRunner(site, replace(version, learned=NOTHING_LEARNED), grid)
        for version in (current, candidate)
    ]

    def on_bridge(bridge: ModalModel) -> list[Comparison]:
        is_new_model = candidate.model is not current.model
        return list(_on_simulated_bridge(site, candidate, grid, runners, is_new_model, bridge))

    def on_two_more_bridges() -> Iterator[list[Comparison]]:
        return map(on_bridge, solve_bridges(layout, [(_GATE_SEED, 1), (_GATE_SEED, 2)]))

    return comparisons + retried_on_loss(on_bridge(layout.solve((_GATE_SEED, 0))), on_two_more_bridges)


def compare_bnns(data: RetrainingData, current: ModelVersion, candidate: ModelVersion) -> Comparison | None:
    """Compares the BNNs alone over all the held-out days. Records of under a day give no comparison."""
    site, rows = data.site, data.slow
    if np.ptp(rows.time_ns) < DAY_NS:
        return None
    record, estimated = data.labelled(rows), site.displacement_series
    columns = [estimated.index(series) for series in record.series]
    scored = (rows.time_ns >= data.split_ns) & np.isfinite(record.truth_m).any(axis=1)

    def errors_m(version: ModelVersion) -> Floats:
        model = BaselineModel(site, version.bnns, {})
        value_m = model.run(rows).value_m if model.bnns else np.zeros((len(rows), len(estimated)))
        return (np.nan_to_num(value_m[:, columns]) - record.truth_m)[scored].ravel()

    name = "the slow displacement, from the weather alone"
    return paired_comparison(name, errors_m(current), errors_m(candidate), is_simulated=False)


def _outages(data: RetrainingData) -> dict[str, list[set[str]]]:
    """For each comparison on measured records, the sets of sensors that successive pieces go without."""
    site = data.site
    positions = {channel.sensor for channel in site.position_channels}
    outages = {"every position sensor withheld": [positions]}
    references = list(dict.fromkeys(channel.sensor for channel in data.references.values()))
    if site.structure and len(references) > 1:
        outages["half the position sensors withheld"] = [set(references[::2]), set(references[1::2])]
    has_acceleration = any(channel.name in data.channels for channel in site.acceleration_channels)
    if has_acceleration and resolves_vibration(site, data.grid):
        outages[_ACCELEROMETERS_ONLY] = [positions | {channel.sensor for channel in site.strain_channels}]
    return outages


def _on_held_out_records(data: RetrainingData, runners: Sequence[_VersionRunner]) -> Iterator[Comparison]:
    """Compares the versions through outages in the most active held-out pieces."""
    pieces = data.most_active(data.held_out_stretches, _HELD_OUT_PIECES)
    for name, withheld_in_turn in _outages(data).items():
        is_dynamic = name == _ACCELEROMETERS_ONLY
        errors_by_piece = [
            _outage_errors_m(
                data, runners, rows, withheld_in_turn[number % len(withheld_in_turn)], is_dynamic
            )
            for number, rows in enumerate(pieces)
            if len(rows) > FEWEST_SAMPLES
        ]
        if not errors_by_piece:
            continue
        current_m, candidate_m = map(np.concatenate, zip(*errors_by_piece, strict=True))
        least = 0.0 if is_dynamic else LEAST_SLOW_STANDARD_ERROR
        if comparison := paired_comparison(name, current_m, candidate_m, False, least_standard_error=least):
            yield comparison


def _outage_errors_m(
    data: RetrainingData, runners: Sequence[_VersionRunner], rows: Block, withheld: set[str], is_dynamic: bool
) -> list[Floats]:
    """Each version's errors against the `withheld` sensors, which it loses after a fifth of the rows."""
    site, slow_ns, start = data.site, data.slow.time_ns, len(rows) // 5
    estimated, zeroed = site.displacement_series, data.zeros.apply_final_offsets(rows)
    references = {
        series: channel for series, channel in data.references.items() if channel.sensor in withheld
    }
    columns = [estimated.index(series) for series in references]
    truth_m = zeroed.columns([channel.name for channel in references.values()])

    lost = [channel.name for channel in site.channels if channel.sensor in withheld]
    given_rows, given_zeroed = common.without(rows, lost, start), common.without(zeroed, lost, start)
    before = data.slow.rows((slow_ns < rows.time_ns[0]) & (slow_ns > rows.time_ns[0] - 2 * DAY_NS))
    errors_m = []
    for run in runners:
        error_m = (run(given_rows, given_zeroed, before)[:, columns] - truth_m)[start:]
        if is_dynamic:
            error_m = dynamic_part_across_gaps(error_m, data.grid.step_s, site.estimate.lowest_hz)
        errors_m.append(error_m[np.isfinite(truth_m[start:])])
    return errors_m


def _against_accelerometers(
    data: RetrainingData, current: ModelVersion, runners: Sequence[_VersionRunner]
) -> Iterator[Comparison]:
    """Compares the whole estimates, networks included, with the double integrals of withheld accelerometers.

    A site with other sensors loses all of its vertical accelerometers, which tests the scale of those others.
    Any other site loses every second one. Only the strongest lines of the spectra count, as in the others the
    noise would favour whichever version estimates less.
    """
    assert current.model
    site, lowest_hz = data.site, min(_INTEGRATED_FROM * first_vertical_hz(current.model), _CROSSING_HZ)
    vertical = [each for each in site.displacement_series if each.axis == "z" and site.accelerations_at(each)]
    has_others = any(channel.name in data.channels for channel in site.quasi_static_channels)
    lines_m: list[Complexes] = []
    for number, rows in enumerate(data.most_active(data.held_out_stretches, _VIBRATION_PIECES)):
        if not (withheld := vertical if has_others else vertical[number % 2 :: 2]):
            continue
        names = [site.accelerations_at(series)[0].name for series in withheld]
        lost = [channel.name for series in withheld for channel in site.accelerations_at(series)]
        columns = [site.displacement_series.index(series) for series in withheld]
        zeroed = data.zeros.apply_final_offsets(rows)
        given = common.without(rows, lost), common.without(zeroed, lost)
        table = np.hstack([zeroed.columns(names), *(run(*given)[:, columns] for run in runners)])
        segmenter = Segmenter(table.shape[1], data.grid.step_s, 0)
        is_acceleration, line_hz = np.arange(table.shape[1]) < len(names), segmenter.frequency_hz
        for segment in segmenter.add(rows.time_ns, table):
            lines = segment.displacement(is_acceleration, line_hz)[line_hz >= lowest_hz]
            lines_m.append(np.reshape(np.hsplit(lines, 3), (3, -1)))
    read_m, *estimates_m = np.hstack([np.empty((3, 0)), *lines_m])
    count = max(round(_STRONGEST_SHARE * len(read_m)), FEWEST_SAMPLES)
    strongest = np.sort(np.argsort(np.minimum(np.abs(read_m), np.abs(estimates_m).mean(axis=0)))[-count:])
    if not (usual_m := np.sqrt(np.sum(np.abs(read_m[strongest]) ** 2) / count)):
        return
    before, after = (np.abs(each - read_m)[strongest] / usual_m for each in estimates_m)
    name = "the vibration at withheld accelerometers"
    if comparison := paired_comparison(name, before, after, False, LEAST_SLOW_STANDARD_ERROR):
        yield comparison.model_copy(update={"is_relative": True})


def _on_simulated_bridge(
    site: Site,
    candidate: ModelVersion,
    grid: Grid,
    runners: Sequence[_VersionRunner],
    is_new_model: bool,
    bridge: ModalModel,
) -> Iterator[Comparison]:
    """Compares the versions in a storm, on a bridge that differs from the model as a real one would.

    A new model brings new networks for the vibration. It is therefore also tried in an earthquake, and with
    accelerometers alone.
    """
    zeros = np.nan_to_num(OffsetEstimator(site, candidate.zeros).state.value)
    aids = [channel.name for channel in site.quasi_static_channels]
    sees_vibration = site.acceleration_channels and resolves_vibration(site, grid)
    settled = slice(round(SETTLING_S / grid.step_s), None)
    count = 2 if is_new_model else 1
    for simulated in simulation_runs(site.with_zeros_known(), [bridge], grid, count, _EXTREME_S, _GATE_SEED):
        zeroed, truth_m = simulated.record.rows, simulated.record.truth_m[settled]
        rows = replace(zeroed, values=zeroed.values + zeros)
        errors_m = {simulated.scenario_name: [run(rows, zeroed)[settled] - truth_m for run in runners]}
        if is_new_model and aids and sees_vibration:
            unaided = common.without(rows, aids), common.without(zeroed, aids)
            errors_m[f"{simulated.scenario_name}, from accelerometers alone"] = [
                dynamic_part_across_gaps(
                    run(*unaided)[settled] - truth_m, grid.step_s, site.estimate.lowest_hz
                )
                for run in runners
            ]
        for name, (current_m, candidate_m) in errors_m.items():
            if comparison := paired_comparison(name, current_m, candidate_m, is_simulated=True):
                yield comparison
