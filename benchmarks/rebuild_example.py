"""`make example`: commissions the Sutong example afresh, and solves the bridge that its demo plays."""

import shutil
import tempfile

from twin import console
from twin.jobs.commission import commission
from twin.jobs.init import EXAMPLES
from twin.rehearsal import true_bridge
from twin.site_file import load_site

THOROUGHNESS = 2.0

if __name__ == "__main__":
    example = EXAMPLES / "sutong"
    with tempfile.TemporaryDirectory() as scratch, console.progress() as progress:
        site = load_site(shutil.copy(example / "site.toml", scratch))
        # The example ships as it was before updating, so that `twin update` has something to show.
        site = site.model_copy(update={"modes": ()})
        console.notes(commission(site, THOROUGHNESS, progress).notes)
        true_bridge(site, bridge_seed=0)
        shutil.rmtree(example)
        shutil.copytree(site.folder, example)
        example.chmod(0o755)  # a temporary folder is private
