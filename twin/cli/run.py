"""The command `twin run`."""

import threading
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from twin.cli import serving
from twin.cli.options import open_site, require_posix


def run(
    sites: Annotated[list[Path], Argument(metavar="SITE...", help="Folders, each with a site.toml.")],
    port: serving.Port = 8000,
    host: serving.Host = "127.0.0.1",
    processes: Annotated[
        int | None, Option(min=1, help="To share the sites. By default one for each ten, up to one a core.")
    ] = None,
) -> None:
    """Run the live service: sources, alarms, the store and the page."""
    require_posix()
    from twin.jobs.run import processes_for, running

    serving.start_the_log()
    loaded = [open_site(folder) for folder in sites]
    stop = threading.Event()
    with running(loaded, stop, port, host, processes or processes_for(loaded)) as (url, _):
        serving.wait(f"Running. The page is at {url}", stop)
