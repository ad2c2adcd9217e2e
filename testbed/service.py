"""A made-up site with alarms, its logger's messages, and real processes to run it against."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import numpy as np
import paho.mqtt.client as mqtt
import polars as pl

from streams.block import SECOND_NS, RawBlock
from streams.sources.message import encode
from testbed.servers import free_port, until
from testbed.synthetic_site import ACCELEROMETER, START_NS, SURVEYED_GNSS, as_block, record, write_site
from twin.jobs.run import running
from twin.journal.entries import Snapshot
from twin.journal.input_log import Journal
from twin.service.journal_applier import JournalApplier, replay_journal
from twin.service.settings import ServiceSettings
from twin.service.watermark import IdleWatermark
from twin.store import data_folder, parts

SWING = """
[[alarm]]
name = "swing"
kind = "displacement"
unit = "mm"
warning = 60
off_delay_s = 4
"""
HEADERS = {"Content-Type": "application/json"}


def make_site(folder, *more):
    return write_site(folder, ACCELEROMETER, SURVEYED_GNSS, SWING, *more)


def gusty(seconds):
    """A logger's table. Midspan swings past the alarm's limit for a part of every 40 seconds."""
    table = record(seconds).select("time", "Acc", "Height")
    at_s = np.arange(len(table)) / 50
    push_m = 0.15 * np.sin(np.pi * at_s / 40) ** 8
    push_m_s2 = np.gradient(np.gradient(push_m, at_s), at_s)
    return as_block(table.with_columns(Acc=pl.col("Acc") + push_m_s2, Height=pl.col("Height") + push_m))


def seconds_of(block, start_s, end_s):
    since_s = (block.time_ns - START_NS) / SECOND_NS
    return block.rows((since_s >= start_s) & (since_s < end_s))


def message(block, start_s=0, end_s=np.inf):
    return encode([RawBlock("logger", seconds_of(block, start_s, end_s))])


def post(url, content, **params):
    with httpx.Client(verify=False, trust_env=False, timeout=30) as client:
        return client.post(f"{url}api/samples", content=content, headers=HEADERS, params=params)


@contextmanager
def service(*sites, **settings):
    """Runs the sites in this process, with these `ServiceSettings`. Yields the URL and each runner."""
    with running(sites, settings=ServiceSettings(**settings)) as (url, runners):
        yield url, *runners


def hurry(monkeypatch, from_s=0):
    """Times silence a hundred times too fast, so that no test waits for half a minute."""
    real = IdleWatermark.due_tick

    def due_tick(self, clock_ns, now_s, date_ns):
        return real(self, clock_ns, from_s + 100 * (now_s - from_s), date_ns)

    monkeypatch.setattr(IdleWatermark, "due_tick", due_tick)


def journal_results(site, ignoring_restarts=False):
    """`ignoring_restarts` gives what one monitor makes of the inputs if it is never saved or restored."""
    journal, applier = Journal(data_folder(site) / "journal"), JournalApplier(site.folder)
    if not ignoring_restarts:
        return list(replay_journal(journal, applier))
    entries = (entry for number in journal.numbers() for entry in journal.entries(number))
    return [
        applier.apply(entry)
        for entry in entries
        if not (isinstance(entry, Snapshot) and applier.last_snapshot)
    ]


def estimate_table(results):
    estimates = [estimate for step in results for estimate in step.estimates]
    return parts.estimate_frame(estimates).sort("time", "point", "axis")


def alarm_history(results):
    return [event for step in results for event in step.alarms]


def source(name, kind, more=""):
    return f'[[source]]\nname = "{name}"\ntype = "{kind}"\n{more}\n'


def mqtt_source(port, more=""):
    return source("broker", "mqtt", f'host = "127.0.0.1"\nport = {port}\ntopic = "river/#"\n{more}')


class Broker:
    """Mosquitto on loopback, which keeps its sessions through a restart."""

    def __init__(self, program, folder, settings="allow_anonymous true"):
        self.port, self._process = free_port(), None
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "mosquitto.conf").write_text(
            f"user {folder.owner()}\nmax_queued_messages 0\nset_tcp_nodelay true\n"
            f"persistence true\npersistence_location {folder}/\nlistener {self.port} 127.0.0.1\n{settings}\n"
        )
        self._command = [program, "-c", folder / "mosquitto.conf"]

    def __enter__(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        until(self._listens)
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @contextmanager
    def publisher(self, ca_file=None, login=None):
        """Yields a function that returns once the broker has the message."""
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        if ca_file:
            client.tls_set(str(ca_file))
            client.username_pw_set(*login)
        client.connect("127.0.0.1", self.port)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
        try:
            yield lambda payload, topic="river/logger": client.publish(
                topic, payload, qos=1
            ).wait_for_publish(30)
        finally:
            client.disconnect()
            client.loop_stop()


class Forker:
    """Starts `twin run` by forking a process that has done the imports and has loaded the compiled loops."""

    _PROGRAM = """
import functools, os, sys
import numpy as np
import twin.cli, twin.jobs.run
from twin.registry.version import ModelVersion
from twin.service.settings import ServiceSettings
site = twin.load_site(sys.argv[1])
names = tuple(channel.name for channel in site.channels)
noise = np.random.default_rng(0).normal(0, 0.01, (1000, len(names)))
twin.Monitor(site, ModelVersion()).feed(twin.Block(names, 10**18 + 20_000_000 * np.arange(1000), noise))
settings = ServiceSettings(segment_values=int(sys.argv[2]))
twin.jobs.run.running = functools.partial(twin.jobs.run.running, settings=settings)
sys.argv = ["twin", "run", sys.argv[1], "--port", sys.argv[3]]
for _ in sys.stdin:
    if not (pid := os.fork()):
        print("pid", os.getpid(), flush=True)
        twin.cli.main()
    print("ended", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""

    def __init__(self, site, segment_values, wrapper=(), port=0):
        self._command = [
            *wrapper,
            sys.executable,
            "-uc",
            self._PROGRAM,
            site.folder,
            str(segment_values),
            str(port),
        ]
        self.pid = None

    def __enter__(self):
        self._parent = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        return self

    def __exit__(self, *_):
        if self.pid:
            self.end(signal.SIGKILL)
        self._parent.communicate()

    def start(self):
        print(file=self._parent.stdin, flush=True)
        self.pid = int(self._await(r"pid (\d+)"))

    def url(self):
        return self._await(r"The page is at (\S+)")

    def end(self, how):
        """Gives the exit status."""
        os.kill(self.pid, how)
        return int(self._await(r"ended (-?\d+)"))

    def _await(self, pattern):
        for line in self._parent.stdout:
            ended = "ended" in line
            self.pid = None if ended else self.pid
            if match := re.search(pattern, line):
                return match[1]
            assert not ended, "the service ended by itself"
        raise AssertionError("the service could not be started")
