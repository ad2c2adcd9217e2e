"""A whole pass on a beam with an FE model, which has softened since commissioning."""

import pytest

from testbed.retraining import changed_bridge, logged, simulated
from testbed.scripted_beam import SCRIPT
from twin.config.site_file import load_site
from twin.jobs.accept import accept
from twin.jobs.commission import commission
from twin.jobs.retrain import retrain
from twin.registry.storage import load_predictors
from twin.retraining.versions import promote
from twin.tracking import standing

pytest.importorskip("torch")

SOFTER = 0.75
SITE = """
name = "beam"
point = [{ name = "midspan", at = { node = 16 } }, { name = "quarter", at = { node = 8 } }]
sensor = [
  { name = "acc-mid", kind = "accelerometer", point = "midspan", unit = "g", columns = { z = "A" } },
  { name = "acc-side", kind = "accelerometer", point = "quarter", unit = "g", columns = { z = "B" } },
  { name = "laser", kind = "displacement", point = "midspan", unit = "mm", columns = { z = "C" } },
  { name = "gauge", kind = "strain", at = { element = 15, fibre_m = [0, -1.2] }, unit = "um/m", COLUMNS },
  { name = "air", kind = "weather", columns = { temperature = "D" } },
]
mode = [{ frequency_hz = 1.414, type = "vertical", order = 1, fit = false }]  # measured when it was sound
update = { model_error = 0.03 }
retrain = { thoroughness = 0.05 }

[structure]
type = "script"
file = "bridge.py"
conventions = { length = "m", force = "kN", up = "z" }
parameters = { modulus = 210e6 }
deck = { nodes = ["1..31"], width_m = 10, depth_m = 2.4, lanes_y_m = [-1.75, 1.75] }
""".replace("COLUMNS", 'columns = { value = "E" }, zero = { value = 0 }')


def test_a_softened_bridge_is_fitted_and_reported_until_a_person_accepts_it(tmp_path):
    """Networks this little trained may win or lose at the gate, so a person promotes the candidate."""
    (tmp_path / "site.toml").write_text(SITE, encoding="utf-8")
    (tmp_path / "bridge.py").write_text(SCRIPT, encoding="utf-8")
    site = load_site(tmp_path)
    commission(site, thoroughness=0.01)
    old, bridge = load_predictors(site), changed_bridge(site, {"modulus": SOFTER}, 0)

    result = retrain(site, logged(site, simulated(site, bridge, "traffic", 20, 1), tmp_path / "records"))
    assert result.factors["modulus"] == pytest.approx(SOFTER, abs=0.08)  # its segments scatter
    assert "modulus" in result.alarm
    assert {each.is_simulated for each in result.comparisons} == {False, True}
    assert load_predictors(site).version == (result.candidate if result.promoted else old.version)

    promote(site, result.candidate)
    new = load_predictors(site)
    assert new.model.frequency_hz[0] == pytest.approx(bridge.frequency_hz[0], rel=0.02)
    assert new.layout.strain_factors == {"sensor gauge": pytest.approx(1, abs=0.12)}
    assert new.model.shapes == pytest.approx(new.layout.solve().shapes, rel=1e-3, abs=1e-9)
    assert [each.name for each in new.predictors] == [each.name for each in old.predictors]
    assert not {each.onnx for each in new.predictors} & {each.onnx for each in old.predictors}
    assert new.baseline.version.bnn_digest == old.bnn_digest

    assert accept(site, "an engineer").alarm
    accepted = load_predictors(site)
    assert standing(site).alarm is None
    assert accepted.baseline.version.bnn_digest == new.bnn_digest
    assert accepted.layout.factors == result.factors
