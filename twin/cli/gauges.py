"""The command `twin gauges`."""

from twin.cli import console
from twin.cli.options import Json, SiteFolder, open_site


def gauges(site: SiteFolder, json: Json = False) -> None:
    """Rank the strain gauges, to do with fewer."""
    from twin.jobs.gauges import gauges
    from twin.util.state_codec import to_tagged

    ranked = gauges(open_site(site))
    if json:
        return console.as_json({"gauges": [to_tagged(gauge) for gauge in ranked]})
    rows = [(str(count), gauge.name, f"{1000 * gauge.rmse_m:.3g}") for count, gauge in enumerate(ranked, 1)]
    console.table(("Gauges", "The last of them", "RMSE, mm"), rows)
    return console.out.print(
        "\nEach error is simulated, with the gauges down to that row and no other sensor."
    )
