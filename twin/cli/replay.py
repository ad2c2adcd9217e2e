from dataclasses import asdict

from twin import console
from twin.cli.options import Files, Json, Out, SiteFolder, open_site


def replay(site: SiteFolder, files: Files, out: Out, json: Json = False) -> None:
    """Estimate displacement from recorded files."""
    from twin.jobs.replay import replay

    with console.progress() as progress:
        replayed = replay(open_site(site), files, out, progress)
    if json:
        return console.as_json(asdict(replayed))
    console.out.print(
        f"Wrote {replayed.estimates:,} estimates, {replayed.alarms} alarms and a report to {out}"
    )
    return console.notes(replayed.notes)
