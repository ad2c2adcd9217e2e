"""The command `twin accept`."""

from typing import Annotated

from typer import Option

from twin.cli import console
from twin.cli.options import Json, SiteFolder, open_tracked_site


def accept(
    site: SiteFolder,
    by: Annotated[str, Option(metavar="NAME", help="Who has decided. It is recorded.")],
    note: Annotated[str, Option(help="Why.")] = "",
    keep_baseline: Annotated[
        bool,
        Option("--keep-baseline", help="The alarm was false or has passed: end it, and keep the baseline."),
    ] = False,
    json: Json = False,
) -> None:
    """Take the bridge as it now is for normal, after a structural-change or gap alarm."""
    from twin.jobs.accept import accept
    from twin.util.formatting import moment
    from twin.util.state_codec import to_tagged

    accepted = accept(open_tracked_site(site), by, note, keep_baseline)
    if json:
        return console.as_json(to_tagged(accepted))
    if accepted.alarm:
        console.out.print(f"The structural-change alarm ({accepted.alarm.subject}) is ended.")
    if "frequencies" not in accepted.baselines:
        console.out.print("The frequencies keep their baseline.")
    if accepted.baseline_from_ns is not None:
        console.out.print(f"The new baseline is the fortnight from {moment(accepted.baseline_from_ns)} UTC.")
    if accepted.version:
        console.out.print(f"The gap alarm now uses the BNN of version {accepted.version}.")
    return None
