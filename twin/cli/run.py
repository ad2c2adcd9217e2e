import logging
import signal
import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from twin import console
from twin.cli.options import open_site


def run(
    sites: Annotated[list[Path], Argument(metavar="SITE...", help="Folders, each with a site.toml.")],
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, Option(help="Any but loopback needs a token in TWIN_TOKEN.")] = "127.0.0.1",
) -> None:
    """Run the live service: sources, alarms, the store and the page."""
    from twin.jobs.run import running

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("twin").setLevel(logging.INFO)
    stop = threading.Event()
    with running([open_site(folder) for folder in sites], stop, port, host) as (url, _):
        # These replace polars' own handler, which would interrupt queries in the service's threads.
        # Setting `stop` from a handler could deadlock with the wait that it interrupts.
        received: list[int] = []
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: received.append(number))
        console.out.print(f"Running. The page is at {url}", style="bold")
        while not (received or stop.wait(0.2)):
            pass
        console.out.print("Stopping.")
