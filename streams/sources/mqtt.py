"""A live source that subscribes to an MQTT broker, and acknowledges each message once it is on the disk."""

import re
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from streams.errors import MessageError
from streams.sources.message import MessageReader
from streams.sources.sink import Sink

_KEEPALIVE_S = 10
_POLL_S = 0.1
_PROBE_S = 8.0  # A source that has lost its connection makes a new one within this time.
_SHARING_PREFIX = re.compile(r"^\$(?:share/[^/]+|queue|exclusive)/")  # Messages come without it.


@dataclass(frozen=True)
class Subscription:
    """A subscription to one topic filter, at QoS 1 in a persistent session."""

    host: str
    port: int
    topic: str
    client_id: str  # names the session in which the broker queues messages while we are away
    reader: MessageReader
    former_topics: tuple[str, ...] = ()  # A session keeps its subscriptions until they are ended.
    tls: bool = False
    ca_file: Path | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    def run(self, sink: Sink, stop: threading.Event) -> None:
        """Reads one connection, until it breaks or the sink's durability changes.

        A broker sends only a few messages beyond those that have been acknowledged. So while the sink cannot
        write to its disk, the persistent session is left to queue at the broker, and the same messages are
        read at QoS 0 in a second, clean session. That keeps the estimates and alarms going.
        """
        connection = _Subscriber(self, sink)
        with connection.opened():
            while not connection.ended.wait(_POLL_S):
                if stop.is_set() or sink.durable != connection.is_persistent:
                    break
            if problem := connection.problem:
                raise ConnectionError(problem)

    def is_session_in_use(self, stop: threading.Event) -> bool:
        """Says whether another program has the same client id.

        A broker gives a session to its newest connection, so such a program takes it back each time. Nothing
        is acknowledged meanwhile, so the broker sends every message again to whoever keeps the session.
        """
        for _ in range(2):  # One lost connection could be the network's doing.
            connection = _Connection(self, is_persistent=True)
            with connection.opened():
                deadline_s = time.monotonic() + _PROBE_S
                while not connection.ended.wait(_POLL_S):
                    if stop.is_set() or time.monotonic() > deadline_s:
                        return False
                if not connection.was_accepted:
                    raise ConnectionError(connection.problem)
        return True


class _Connection:
    """One connection. It has a client of its own, so that no acknowledgement can reach a later connection."""

    def __init__(self, subscription: Subscription, is_persistent: bool) -> None:
        self._subscription, self.is_persistent = subscription, is_persistent
        self.ended = threading.Event()
        self.problem: str | None = None
        self.was_accepted = False
        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            subscription.client_id + ("" if is_persistent else "x"),
            clean_session=not is_persistent,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Any `OSError`, in the block too, becomes a `ConnectionError` that names the broker."""
        subscription, client = self._subscription, self._client
        try:
            if subscription.tls:
                client.tls_set(str(subscription.ca_file) if subscription.ca_file else None)
            if subscription.username:
                client.username_pw_set(subscription.username, subscription.password)
            client.connect(subscription.host, subscription.port, _KEEPALIVE_S)
            if isinstance(tcp_socket := client.socket(), socket.socket):
                tcp_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.loop_start()
            yield
        except OSError as error:
            broker = f"the broker at {subscription.host}:{subscription.port}"
            raise ConnectionError(f"{broker}: {error.strerror or error}") from error
        finally:
            client.disconnect()
            client.loop_stop()

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        self.was_accepted = not reason.is_failure
        if reason.is_failure:
            self._end(f"it refuses the connection ({reason}). Check username and password_env")

    def _on_disconnect(self, *_: Any) -> None:
        self._end("the connection was lost")

    def _end(self, problem: str | None) -> None:
        if not self.ended.is_set():
            self.problem = problem
            self.ended.set()


class _Subscriber(_Connection):
    """A connection that subscribes to the topic, and hands its messages to a sink."""

    def __init__(self, subscription: Subscription, sink: Sink) -> None:
        super().__init__(subscription, sink.durable)
        self._sink, self._topic_filter = sink, _SHARING_PREFIX.sub("", subscription.topic)
        self._kept: Future[bool] = Future()  # whether the latest delivery is on the disk
        self._kept.set_result(True)
        self._client.on_subscribe, self._client.on_message = self._on_subscribe, self._on_message

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: ReasonCode, properties: Any) -> None:
        super()._on_connect(client, _, flags, reason, properties)
        if self.was_accepted:
            if self._subscription.former_topics:
                client.unsubscribe(list(self._subscription.former_topics))
            client.subscribe(self._subscription.topic, qos=int(self.is_persistent))

    def _on_subscribe(
        self, client: Client, _: Any, mid: int, reasons: list[ReasonCode], properties: Any
    ) -> None:
        if reasons[0].is_failure:
            self._end(f'it refuses the topic "{self._subscription.topic}". Check its access rules')
        else:
            self._sink.report(None)

    def _on_message(self, client: Client, _: Any, message: MQTTMessage) -> None:
        payload = bytes(message.payload)
        try:
            if not topic_matches_sub(self._topic_filter, message.topic):
                raise MessageError(
                    "It is not of this source's topic, but of one that its client_id has had before. "
                    "If more keep coming, give the source a new client_id."
                )
            self._kept = self._sink.deliver(self._subscription.reader.read(payload, message.topic))
        except MessageError as error:
            self._sink.set_aside(f"{message.topic}: {error}", payload)
        except Exception as error:  # paho's thread would end in silence, and the message would come for ever
            self._sink.set_aside(f"It could not be read: {error!r}", payload)

        def acknowledge(kept: Future[bool]) -> None:
            if kept.result():
                client.ack(message.mid, message.qos)
            elif self.is_persistent:
                self._end(None)  # only a new connection makes the broker send it again

        # MQTT demands acknowledgements in order, so a message that is set aside waits for the one before it.
        self._kept.add_done_callback(acknowledge)
