"""The best displacement that a site's own records give in hindsight, for the networks to learn from."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fem.modal import ModalModel
from models.learning.estimate_error import error_at_accelerometers
from models.outputs import DISPLACEMENT, probe_weights
from models.statespace.kriging import kriging
from streams.block import Block, Floats, Mask
from twin.config.site import Site
from twin.estimation.filters import ModalPhysics
from twin.estimation.learning import SiteLearning
from twin.estimation.priors import noise_of
from twin.layout import probe_of
from twin.registry.learned import Learned


class MeasuredRun(NamedTuple):
    rows: Block  # consecutive and less their zeros, with the gauges at the model's scale
    truth_m: Floats  # (rows, series)
    unaided: Mask  # (rows, series), where the truth lacks its slow part
    physics: ModalPhysics  # as the monitor runs it, with the noise that was learned


def with_measured_truth(
    site: Site, model: ModalModel, learned: Learned, runs: Iterable[Block], step_s: float
) -> list[MeasuredRun]:
    """The truth is the filter's estimate, less the error that the vertical accelerometers show in it.

    That error is carried to the other points by kriging.
    """
    physics, learned = ModalPhysics(site, model, step_s, learned), learned.valid_for(site)
    names = [channel.name for channel in site.filter_channels]
    learning = SiteLearning(site, model, physics.system, learned)
    accelerometers = {
        column: channels[0]
        for column, series in enumerate(site.displacement_series)
        if series.axis == "z" and (channels := site.accelerations_at(series))
    }
    measured = []
    for run in runs:
        rows = replace(run, values=run.values.copy())
        rows.values[:, [run.channels.index(name) for name in names]] = learning.at_scale(run.columns(names))
        physics.filter.restart()
        estimate, _ = physics.run(rows)
        truth_m = estimate.value
        if channels := list(accelerometers.values()):
            error_m = error_at_accelerometers(
                truth_m[:, list(accelerometers)],
                rows.columns([channel.name for channel in channels]),
                np.array([noise_of(channel, learned, step_s) for channel in channels]),
                step_s,
            )
            probes = model.rows([probe_of(channel) for channel in channels])
            targets = probe_weights(model, site.outputs[DISPLACEMENT])
            truth_m = truth_m + error_m @ kriging(model, probes, targets).weights
        measured.append(MeasuredRun(rows, truth_m, estimate.unaided, physics))
    return measured
