"""Serves the live page to this machine alone."""

import os
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from twin.errors import SiteError
from twin.web.feed import LiveFeed

HOST = "127.0.0.1"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def application(feed: LiveFeed) -> FastAPI:
    app = FastAPI(openapi_url=None)
    # Otherwise any web site could read the feed, by pointing a name of its own at this address.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])

    @app.middleware("http")
    async def add_headers(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await respond(request)
        response.headers.update(HEADERS)
        return response

    @app.get("/api/site")
    def site() -> JSONResponse:
        return JSONResponse(feed.site())

    @app.get("/api/update")
    def update(since: int = 0, point: str | None = None) -> JSONResponse:
        return JSONResponse(feed.update(since, point))

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


@contextmanager
def serve(feed: LiveFeed, port: int = 0) -> Iterator[str]:
    """Serves the page from a thread while the block runs, and yields its URL. Port 0 means any free one."""
    config = uvicorn.Config(
        application(feed), log_config=None, log_level="error", lifespan="off", timeout_graceful_shutdown=2
    )
    server = uvicorn.Server(config)
    with _listen(port) as listener:  # it queues connections already, so nobody need wait for the thread
        url = f"http://{HOST}:{listener.getsockname()[1]}/"
        thread = threading.Thread(target=server.run, args=([listener],), name="live page", daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def _listen(port: int) -> socket.socket:
    fix = "Choose another port, or 0 for any free one."
    if not 0 <= port <= 65_535:
        raise SiteError(f"The live page cannot use port {port}: ports go up to 65535. {fix}")
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise SiteError(f"The live page cannot use port {port}: {reason}. {fix}") from error
