"""The application: site file, monitor, jobs, reports, live page and command line.

The names here are the Python API, together with `twin.jobs`; see docs/how-to/python.md. Each is imported
on its first use, so that `twin --help` waits for no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULE_OF = {
    "Block": "streams.block",
    "Monitor": "twin.monitor.monitor",
    "OperatorAction": "twin.results",
    "Recordings": "twin.site.recordings",
    "Store": "twin.store",
    "USER_ERRORS": "twin.errors",
    "hindsight": "twin.monitor.hindsight",
    "load_predictors": "twin.registry.storage",
    "load_site": "twin.config.site_file",
    "to_channels": "twin.site.conversion",
}

if TYPE_CHECKING:
    from streams.block import Block as Block
    from twin.config.site_file import load_site as load_site
    from twin.errors import USER_ERRORS as USER_ERRORS
    from twin.monitor.hindsight import hindsight as hindsight
    from twin.monitor.monitor import Monitor as Monitor
    from twin.registry.storage import load_predictors as load_predictors
    from twin.results import OperatorAction as OperatorAction
    from twin.site.conversion import to_channels as to_channels
    from twin.site.recordings import Recordings as Recordings
    from twin.store import Store as Store
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'twin' has no attribute '{name}'")
        return getattr(import_module(_MODULE_OF[name]), name)
