from typing import Annotated

from typer import Option

from twin import console
from twin.cli.options import SiteFolder


def init(site: SiteFolder, example: Annotated[str | None, Option(help="sutong")] = None) -> None:
    """Start a site, from an example or from a site file to fill in."""
    from twin.jobs.init import init

    path = init(site, example)
    console.out.print(
        f"Wrote {path}. "
        + (f"Try: twin simulate {site} --out storm" if example else "Describe your sensors in it.")
    )
