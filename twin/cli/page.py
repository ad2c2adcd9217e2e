"""The command `twin page`."""

import threading

from twin.cli import serving


def page(sites: serving.Sites, port: serving.Port = 8000, host: serving.Host = "127.0.0.1") -> None:
    """Serve one page and API for all the workers of a fleet."""
    from twin.jobs.page import showing

    serving.start_the_log()
    with showing(sites, port, host) as url:
        serving.wait(f"Running. The page is at {url}", threading.Event())
