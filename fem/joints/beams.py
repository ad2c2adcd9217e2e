"""The truss in beams, with rigid arms that are η times as long as its gussets."""

from collections.abc import Sequence

import numpy as np

from fem.analysis.linear_model import FactoredModel
from fem.analysis.tangent import elastic_model
from fem.builders.truss_geometry import LOAD_N, Truss, require_middle_vertical
from fem.builders.truss_members import add_truss
from fem.modal import Floats
from fem.structure.frame import FREEDOMS, Support
from fem.structure.frame_assembly import FrameAssembly


def beam_deflections_m(truss: Truss, etas: Sequence[float]) -> Floats:
    """Returns the mid-span deflection for each η, under the same load as `shell_deflection_m`.

    The trusses stand side by side in one model, which is solved once.
    """
    require_middle_vertical(truss)
    assembly = FrameAssembly()
    chords = [add_truss(assembly, truss, eta, y_m=index).lower for index, eta in enumerate(etas)]
    for chord in chords:
        assembly.supports += [Support(chord[0], ("x", "y", "z", "rx")), Support(chord[-1], ("y", "z"))]
    model = elastic_model(assembly.frame(chords[0], (), damping_ratio=0.01))
    middles = [chord[truss.ns // 2] for chord in chords]
    load = np.zeros((1, *model.mass.shape))
    load[0, middles, FREEDOMS.index("z")] = -LOAD_N
    return -FactoredModel(model).displacements(load)[0, middles, FREEDOMS.index("z")]
