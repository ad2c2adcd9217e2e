from typing import Annotated

from typer import Option

from fem.scenarios import ScenarioName
from twin import console
from twin.cli.options import Out, Seed, SiteFolder, open_site


def simulate(
    site: SiteFolder,
    out: Out,
    scenario: Annotated[ScenarioName, Option(case_sensitive=False)] = "storm",
    minutes: Annotated[float, Option(min=0.01, max=100_000)] = 10,
    seed: Seed = 0,
    bridge_seed: Annotated[
        int, Option(min=0, max=2**31, help="Picks how the bridge differs from the twin.")
    ] = 0,
) -> None:
    """Simulate the site's sensors, and the true displacement."""
    from twin.jobs.simulate import simulate

    with console.progress() as progress:
        simulate(open_site(site), scenario, minutes, seed, out, bridge_seed, progress)
    console.out.print(f"Wrote {out / 'sensors'} and {out / 'truth.parquet'} (simulated).")
