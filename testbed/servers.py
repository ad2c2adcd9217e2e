"""Servers on loopback: the real ones that `.ci/services` installs, and small ones of the tests' own."""

import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from testbed.paths import ROOT

SERVICES = ROOT / ".services"


def installed(name):
    """The folder of `kafka` (jars), `influxdb` or `kubernetes` (programs in bin/). Skips without it."""
    if not (SERVICES / name / "installed").is_file():
        pytest.skip(f"{name} is not installed: run .ci/services {name}")
    return SERVICES / name


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, patience_s=120):
    """Waits for `condition` to give something true, and returns that. A long wait asks less often."""
    began_s = time.monotonic()
    while not (found := condition()):
        waited_s = time.monotonic() - began_s
        assert waited_s < patience_s, "it did not happen in time"
        time.sleep(min(0.02 + waited_s / 50, 0.2))
    return found


@contextmanager
def serving(handler, tls=None):
    """An HTTP server with its `url`. `tls` is an `SSLContext`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def receiving(tls=None):
    """A server that accepts every POST, and keeps them in `bodies`."""

    class Accepts(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

    with serving(Accepts, tls) as server:
        server.bodies = []
        yield server


def attempt_once(sender):
    """Lets an `OutboxSender` make one attempt on this thread, and leave its outcome in `problem`."""
    try:
        sender._attempt()
    except sender.retry_on as error:
        sender._note_failure(error)
