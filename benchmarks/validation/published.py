"""The product beside the published networks, where a GPU can train them. `sutong` has the baselines."""

from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.figures import Figure
from benchmarks.validation.sutong import SEED
from models.evaluation.published.mha_bilstm import PRESETS
from twin.config.site_file import load_site
from twin.jobs.init import init
from twin.jobs.score import score
from twin.scoring.record_sources import Simulation
from twin.scoring.score_table import ScoreTable


def beside_the_product(table: ScoreTable, remark: str) -> Iterator[Figure]:
    lines = [line for line in table.lines if line.part == "whole" and line.rmse_mm]
    fused_mm = {(line.records, line.axis): line.rmse_mm for line in lines if line.method == "fused"}
    for line in lines:
        if line.method == "fused" or line.axis == "all":
            continue
        name = f"Simulated {line.records}, {line.method}{remark}"
        yield Figure(f"{name}: RMSE in {line.axis}, mm (R² {line.r2:.3f})", line.rmse_mm)
        if line.method == "mha-bilstm" and (own_mm := fused_mm.get((line.records, line.axis))):
            yield Figure(f"{name}: the product's share of that", own_mm / line.rmse_mm, at_most=0.5)


def figures(folder: Path) -> Iterator[Figure]:
    if not torch.cuda.is_available():
        print("The published networks are skipped: they take hours to train without a GPU.")
        return
    site = load_site(init(folder / "sutong", "sutong"))
    for records in (1, 20):
        table = score(site, Simulation(seed=SEED), ["fused", *PRESETS], training_records=records)
        yield from beside_the_product(table, f" trained on {records}")
