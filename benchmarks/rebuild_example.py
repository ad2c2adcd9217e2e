"""`make example`: commissions the Sutong example afresh, and solves the bridge that its demo plays."""

import shutil

from twin import console
from twin.jobs.commission import commission
from twin.jobs.init import EXAMPLES
from twin.rehearsal import true_bridge
from twin.site_file import load_site

THOROUGHNESS = 2.0

if __name__ == "__main__":
    site = load_site(EXAMPLES / "sutong")
    for made in ("predictors", "bridges"):
        shutil.rmtree(site.folder / made, ignore_errors=True)
    with console.progress() as progress:
        console.notes(commission(site, THOROUGHNESS, progress).notes)
    true_bridge(site, bridge_seed=0)
