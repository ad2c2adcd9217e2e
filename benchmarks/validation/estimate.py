"""The accuracy of estimates, on real records, and what each predictor adds on simulated ones."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import real_records as field
from benchmarks import simulated_records
from benchmarks.figures import Figure
from benchmarks.simulated_records import Trial
from models.evaluation.scores import Score
from models.filters.gain_schedule import reusing_gains
from twin.config.site import Site
from twin.config.site_file import load_site
from twin.jobs.init import init

LEAST_LOSS = 1.1  # a predictor is no decoration if some case gets this much worse without it


@reusing_gains()
def ablations(site: Site, folder: Path) -> Iterator[Figure]:
    storms = list(Trial().records(site))
    cases = {
        "BNN, GNSS out": simulated_records.ablation(site, storms, "bnn", out=["gnss"]),
        "MHA-BiLSTM, dynamic part from accelerometers alone": simulated_records.ablation(
            site, storms, "mha_bilstm", out=["gnss", "strain", "anemometer", "weather"], dynamic=True
        ),
        "MFNN, no model, GNSS lost": simulated_records.mfnn_without_model(
            site, Trial(bridges=1).records(site), Trial(seeds=range(1, 11)), folder
        ),
    }
    for name, (having, lacking) in cases.items():
        yield Figure(
            f"Simulated, {name}: RMSE, mm (coverage {100 * having.coverage:.0f} %)", 1000 * having.rmse_m
        )
        yield Figure(
            f"Simulated, {name}: times that without it", lacking.rmse_m / having.rmse_m, at_least=LEAST_LOSS
        )


def real_records(records: Path, folder: Path) -> Iterator[Figure]:
    def figure(name: str, score: Score, allowed_mm: float) -> Figure:
        interval = f"coverage {100 * score.coverage:.0f} %, mean std {1000 * score.mean_std_m:.1f} mm"
        return Figure(f"Real, {name}: RMSE, mm ({interval})", 1000 * score.rmse_m, at_most=allowed_mm)

    for name, score in field.gnss_accelerometer(records, folder).items():
        yield figure(f"GNSS and accelerometer, {name}", score, 1.05 * field.TUNED_KALMAN_MM[name])
    yield figure("openLAB", field.openlab(records, folder), 1.05 * field.STRAIGHT_LINE_MM)
    for axis, score in field.puyi(records, folder).items():
        yield figure(f"Puyi {axis}", score, 1.2 * field.LAGGED_REGRESSION_MM[axis])
    for name, quake in field.EARTHQUAKES.items():
        score, largest_m = field.earthquake(records, folder, quake)
        yield Figure(f"Real, {name}, accelerometer alone: R²", score.r2, at_least=quake.fir_r2)
        most_mm = 1000 * field.AT_REST_M
        yield Figure(f"Real, {name}: largest in an hour of rest, mm", 1000 * largest_m, at_most=most_mm)


def figures(folder: Path) -> Iterator[Figure]:
    if field.RECORDS.is_dir():
        yield from real_records(field.RECORDS, folder)
    else:
        print("Real records are skipped: set TWIN_REFERENCE_DATA to their folder.")
    site = load_site(init(folder / "sutong", "sutong"))
    yield from ablations(site, folder)
