"""The command `twin simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fem.loads.settings import Settlement, VortexShedding
from fem.simulation.scenarios import ScenarioName
from twin.cli import console
from twin.cli.options import Out, Seed, SiteFolder, open_site
from twin.errors import SiteError
from twin.load_mix import LoadMix, SolverName

Ground = Annotated[str | None, Option(metavar="FILE[#COLUMN]", help="A recorded ground acceleration.")]


def simulate(
    site: SiteFolder,
    out: Out,
    scenario: Annotated[
        ScenarioName | None,
        Option(
            case_sensitive=False,
            help="By default storm; earthquake with a ground motion; traffic with vortices or --settle.",
        ),
    ] = None,
    minutes: Annotated[
        float | None, Option(min=0.01, max=100_000, help="By default 10, or as long as the wind record.")
    ] = None,
    seed: Seed = 0,
    bridge_seed: Annotated[
        int, Option(min=0, max=2**31, help="Picks how the bridge differs from its model.")
    ] = 0,
    wind: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A recording of the site's anemometers, or a folder.")
    ] = None,
    wind_speed: Annotated[float | None, Option(min=0, max=100, help="The mean across the deck, m/s.")] = None,
    ground_x: Ground = None,
    ground_y: Ground = None,
    ground_z: Ground = None,
    ground_unit: Annotated[str | None, Option(help="For files that state none.")] = None,
    ground_peak: Annotated[float | None, Option(help="Scales the ground motion to this peak, m/s2.")] = None,
    earthquake: Annotated[bool | None, Option(help="A synthetic one.")] = None,
    wave_speed: Annotated[float | None, Option(help="Makes the supports shake differently, m/s.")] = None,
    settle: Annotated[
        tuple[float, float] | None, Option(metavar="X DEPTH", help="The support nearest to X sinks, m.")
    ] = None,
    settle_minutes: Annotated[tuple[float, float] | None, Option(metavar="FROM TO", help="When.")] = None,
    white_noise: Annotated[bool | None, Option(help="Small random forces on the deck.")] = None,
    temperature: Annotated[bool | None, Option(help="Whether it moves the structure.")] = None,
    traffic: Annotated[float, Option(min=0, max=10, help="Multiplies the flow; 0 closes the bridge.")] = 1,
    vortices: Annotated[bool, Option("--vortices", help="Vortex shedding, where the wind locks on.")] = False,
    vortex_hz: Annotated[float | None, Option(help="Locks it on to the nearest vertical mode.")] = None,
    vortex_amplitude: Annotated[float | None, Option(help="What the deck builds up to, m.")] = None,
    vortex_minutes: Annotated[tuple[float, float] | None, Option(metavar="FROM TO", help="When.")] = None,
    solver: Annotated[SolverName, Option(case_sensitive=False)] = "modal",
    time_limit: Annotated[float, Option(min=1, max=1e6, help="For direct integration, s.")] = 3600,
) -> None:
    """Simulate the site's sensors, and the true displacement."""
    from twin.jobs.simulate import simulate

    ground = {
        axis: source for axis, source in zip("xyz", (ground_x, ground_y, ground_z), strict=True) if source
    }
    shedding = []
    if vortices or (vortex_hz, vortex_amplitude, vortex_minutes) != (None, None, None):
        first, last = vortex_minutes or (0, float("inf"))
        shedding.append(VortexShedding(60 * first, 60 * (last - first), vortex_hz, vortex_amplitude))
    if settle_minutes and not settle:
        raise SiteError("--settle-minutes needs --settle.")
    period_s = settle_minutes and (60 * settle_minutes[0], 60 * settle_minutes[1])
    mix = LoadMix(
        wind_files=wind or (),
        wind_speed_m_s=wind_speed,
        ground_files=ground,
        ground_unit=ground_unit,
        ground_peak_m_s2=ground_peak,
        earthquake=earthquake,
        white_noise=white_noise,
        temperature=temperature,
        traffic_factor=traffic,
        vortices=tuple(shedding),
        wave_speed_m_s=wave_speed,
        settlements=(Settlement(*settle, period_s),) if settle else (),
    )
    if not scenario and (ground or wave_speed):
        scenario = "earthquake"
    elif not scenario:
        scenario = "traffic" if shedding or settle else "storm"
    with console.progress() as progress:
        notes = simulate(
            open_site(site), scenario, minutes, seed, out, bridge_seed, progress, mix, solver, time_limit
        )
    console.notes(notes)
    console.out.print(f"Wrote {out / 'sensors'} and {out / 'truth.parquet'} (simulated).")
