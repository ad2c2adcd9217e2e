"""The `twin` command. Each module is one command, which parses, calls one job and prints.

Jobs are imported inside the commands, so that `twin --help` waits for no numerical library.
"""

import atexit
import gc
import os
import sys

import typer

from twin.cli import (
    accept,
    accounts,
    backup,
    check,
    commission,
    console,
    demo,
    export,
    gauges,
    grafana,
    identify,
    init,
    inspect,
    joint,
    page,
    publish,
    replay,
    report,
    retrain,
    run,
    score,
    simulate,
    track,
    train,
    update,
    vehicles,
    versions,
    worker,
    zero,
)
from twin.errors import USER_ERRORS

app = typer.Typer(
    help="A streaming digital twin for bridges: displacement with honest error bars.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    init.init,
    inspect.inspect,
    check.check,
    zero.zero,
    simulate.simulate,
    commission.commission,
    train.train,
    replay.replay,
    score.score,
    run.run,
    report.report,
    export.export,
    backup.backup,
    gauges.gauges,
    vehicles.calibrate,
    vehicles.load_test,
    identify.identify,
    update.update,
    track.track,
    retrain.retrain,
    accept.accept,
    publish.publish,
    worker.worker,
    page.page,
):
    app.command()(command)
app.add_typer(accounts.app, name="accounts")
app.add_typer(versions.app, name="versions")
app.add_typer(grafana.app, name="grafana")
app.add_typer(joint.app, name="joint")


def _tune_the_process(arguments: list[str]) -> None:
    """Sets options of the interpreter and of BLAS, which must happen before NumPy is imported."""
    # These commands run the filter. Its matrices are small, so further BLAS threads would only spin.
    monitoring = {"check", "commission", "demo", "replay", "report", "run", "score", "worker", "zero"}
    if monitoring.intersection(arguments[:1]):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # imports make many objects and no garbage
    atexit.register(_skip_the_last_collection)


def _skip_the_last_collection() -> None:
    """Speeds up the exit, except with torch, whose bindings would report what is left as leaked."""
    if "torch" not in sys.modules:
        gc.freeze()


def main() -> None:
    """Runs the command. A mistake that the user can correct ends it with a message and status 2."""
    _tune_the_process(sys.argv[1:])
    console.escape_what_cannot_be_encoded()
    try:
        app()
    except USER_ERRORS as error:
        console.err.print(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        console.err.print(f"Error: {error}. Check the path, its permissions and the room on its disk.")
        sys.exit(2)
