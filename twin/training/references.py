"""Reference sensors: the position sensors whose readings serve as the truth of measured records."""

from collections.abc import Sequence

import numpy as np

from streams.block import Block
from twin.config.channels import Channel
from twin.config.site import Site
from twin.estimation.offsets import OffsetEstimator, is_relative
from twin.results import Series
from twin.site.labelled_record import LabelledRecord

References = dict[Series, Channel]

_FEWEST_READINGS = 10


def reference_sensors(site: Site, runs: Sequence[Block]) -> References:
    """Chooses, for each series that has one, the most precise position sensor that the records hold."""
    references: References = {}
    for series in site.displacement_series:
        for channel in site.positions_at(series):
            # Among the surveyed sensors of a model, one with no zero cannot say where its point is.
            has_datum = channel.zero is not None or not site.structure or is_relative(site)
            readings = sum(np.isfinite(run.columns([channel.name])).sum() for run in runs)
            if has_datum and readings >= _FEWEST_READINGS:
                references.setdefault(series, channel)
    return references


def labelled_by(references: References, zeros: OffsetEstimator, rows: Block) -> LabelledRecord:
    """The rows as they are, with the reference sensors' readings less their zeros as the truth."""
    truth_m = zeros.apply_final_offsets(rows).columns([channel.name for channel in references.values()])
    return LabelledRecord([rows], rows.time_ns, truth_m, tuple(references))
