"""The command `twin demo`."""

import contextlib
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from typer import Option

from fem.simulation.scenarios import ScenarioName
from twin.cli import console, serving
from twin.cli.options import Out, Seed

if TYPE_CHECKING:
    from twin.results import Estimates


class _Example(NamedTuple):
    title: str
    scenario: ScenarioName
    midspan: str  # the point whose displacement is printed


_EXAMPLES = {
    "sutong": _Example("A simulated storm on the Sutong example", "storm", "deck-4-left"),
    "rail": _Example("Simulated trains on the rail example", "traffic", "midspan"),
}


def demo(
    example: Annotated[Literal["sutong", "rail"], Option(case_sensitive=False)] = "sutong",
    minutes: Annotated[float, Option(min=1.5, max=60, help="How long the record lasts.")] = 5,
    speed: Annotated[float, Option(min=0.5, max=1000, help="Times real time.")] = 10,
    seed: Seed = 0,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    out: Out = Path("twin-demo"),
    stay: Annotated[bool, Option("--stay", help="Keep the page up afterwards, also off a terminal.")] = False,
) -> None:
    """Play a simulated storm on the Sutong example, or trains on the rail one, with the live page."""
    from twin.jobs.demo import Demo, Playback, demo_site
    from twin.results import Series
    from twin.util.formatting import display_value, interval, moment
    from twin.web import serve

    (title, scenario, midspan), printed_ns = _EXAMPLES[example], 0

    def print_midspan(estimates: "Estimates") -> None:
        """Prints one line for every 30 s of the record."""
        nonlocal printed_ns
        if (time_ns := int(estimates.time_ns[-1])) >= printed_ns + 30e9:
            printed_ns, column = time_ns, estimates.series.index(Series(midspan, "z"))
            value_m, std_m = estimates.value_m[-1, column], estimates.std_m[-1, column]
            figure = f"{display_value(value_m, std_m)} mm (95 %: {interval(value_m, std_m)})"
            console.out.print(f"{moment(time_ns)}  midspan displacement in z: {figure}")

    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="twin-demo-"))
        player = Demo(demo_site(example), Path(scratch))
        url = stack.enter_context(serve([player.running], port))
        console.out.print(f"{title}. Watch it at {url}", style="bold")
        figures = player.play(Playback(minutes, seed, speed, scenario), out, print_midspan)
        console.out.print("\nError against the simulated truth, after the first minute:", style="bold")
        console.table(("", ""), figures)
        console.out.print(f"\nThe report is {out / 'report.html'}")
        if stay or sys.stdout.isatty():
            serving.wait(f"The page stays up at {url} until Ctrl-C or SIGTERM.", threading.Event())
        else:
            time.sleep(1)  # so that an open page learns that the record has ended
