"""Delivery to a real webhook and a real SMTP server, on loopback."""

import csv
import hashlib
import hmac
import json
import logging
import os
import ssl
import subprocess
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import pytest
from aiosmtpd.smtp import AuthResult

from testbed import synthetic_site as made
from testbed.mailbox import Mailbox
from testbed.servers import serving, until
from twin.errors import SiteError
from twin.monitor.monitor import Monitor
from twin.registry.version import ModelVersion
from twin.results import AlarmEvent, Results
from twin.sinks.notify.notifier import Notifier
from twin.site.conversion import to_channels
from twin.store.opening import set_aside_damaged_databases
from twin.store.result_tables import ResultWriter

SECRET = "hunter2-hunter2"


def event(number, **fields):
    plain = AlarmEvent(made.START_NS, "sag", "warning", "raised", "midspan", "Too far.", f"id{number}", "id0")
    return replace(plain, **fields)


@pytest.fixture
def hook():
    """`answer` gives the status for an id, `seen` holds every request, and `taken` the accepted ids."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status = server.answer(json.loads(body)["id"])
            server.seen.append((self.path, self.headers, body))
            server.taken += [json.loads(body)["id"]] * (status == 200)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with serving(Handler) as server:
        server.answer, server.seen, server.taken = lambda _: 200, [], []
        server.table = f'[[notify]]\nkind = "webhook"\nurl = "{server.url}"\n'
        yield server


PLAIN = 'security = "none"\nto = "control@example.org"\n'


def sender(folder, *tables, first_wait_s=0.01):
    return Notifier(made.write_site(folder, made.LASER, *tables), folder / "outbox.sqlite", first_wait_s)


@pytest.mark.parametrize(
    "name", ["<script>", "=1+1", "a\r\nBcc: thief@example.org", "=?utf-8?q?a=0D=0ABcc:_x?=", "苏通 Süd"]
)
def test_a_name_stays_text_from_the_site_file_to_every_reader(tmp_path, hook, name):
    with Mailbox() as mailbox:
        named = made.SURVEYED_GNSS.replace('name = "gnss"', f"name = {json.dumps(name, ensure_ascii=False)}")
        site = made.write_site(tmp_path, made.LASER, named, hook.table, mailbox.table, PLAIN)
        record = made.as_block(made.during(made.record(50), 10, 50, Height=float("nan")))
        (alarm,) = Monitor(site, ModelVersion()).feed(to_channels(site, record)).alarms
        with Notifier(site, tmp_path / "outbox.sqlite") as notifier, ResultWriter(tmp_path) as tables:
            notifier.add([alarm])
            tables.write(Results(alarms=(alarm,)))
            until(lambda: hook.taken and mailbox.emails)

    (received,), ((_, headers, body),) = mailbox.emails, hook.seen
    assert (received.get_content_type(), received["Bcc"]) == ("text/plain", None)
    shown = name.replace("\r\n", "  ").replace("=?", "= ?")
    assert received["Subject"] == f"[river] silent-sensor raised (warning): {shown}"
    assert f"Concerns: {name}" in received.get_content()
    assert received["Message-ID"] == f"<{alarm.id}@example.org>"
    assert (json.loads(body)["subject"], headers["Idempotency-Key"]) == (name, alarm.id)
    assert "<" not in json.loads(body)["text"]
    with (tmp_path / "alarms.csv").open(newline="", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert row["subject"] == (f"'{name}" if name.startswith("=") else name)
    assert not row["message"].startswith("=")


def test_an_outage_and_a_restart_lose_nothing_repeat_nothing_and_keep_the_order(tmp_path, hook):
    events = [event(number) for number in range(4)]
    hook.answer = lambda event_id: 200 if event_id == "id0" else 503
    with sender(tmp_path, hook.table) as first:
        first.add(events[:3])
        until(lambda: len(hook.seen) > 4)
        (backlog,) = first.status()
    assert (backlog.waiting, backlog.delivered, "503" in backlog.problem) == (2, 1, True)

    hook.answer = lambda _: 200
    with sender(tmp_path, hook.table) as second:
        second.add([events[0], events[3]])
        until(lambda: not second.status()[0].waiting)
        assert not second.status()[0].problem
    assert hook.taken == ["id0", "id1", "id2", "id3"]


def test_what_was_added_survives_a_sender_that_never_closed(tmp_path, hook):
    sender(tmp_path, hook.table).add([event(1)])
    with sender(tmp_path, hook.table):
        until(lambda: hook.taken == ["id1"])


@pytest.mark.parametrize("mishap", ["outbox.sqlite", "outbox.spare.sqlite", "a new name"])
def test_what_waits_outlasts_a_damaged_outbox_and_a_renamed_recipient(tmp_path, hook, mishap):
    hook.answer = lambda event_id: 200 if event_id == "id0" else 503
    with sender(tmp_path, hook.table) as first:
        first.add(map(event, range(3)))
        until(lambda: first.status()[0].problem)
    if mishap.endswith(".sqlite"):
        os.truncate(tmp_path / mishap, 5000)
        set_aside_damaged_databases(tmp_path)

    hook.answer = lambda _: 200
    for name in ("second", "third"):
        with sender(tmp_path, hook.table + f'name = "{name}"' * (mishap == "a new name")) as later:
            until(lambda later=later: not later.status()[0].waiting)
    assert hook.taken == ["id0", "id1", "id2"]


def test_a_refused_event_holds_up_no_other_and_is_not_given_up(tmp_path, hook):
    hook.answer = lambda event_id: 422 if event_id == "id1" and not hook.taken else 200
    with sender(tmp_path, hook.table) as notifier:
        notifier.add([event(1), event(2)])
        until(lambda: hook.taken == ["id2", "id1"])


def test_an_outbox_that_cannot_be_written_stops_no_delivery(tmp_path, hook):
    site = made.write_site(tmp_path, made.LASER, hook.table)
    with Notifier(site, tmp_path / "site.toml" / "outbox.sqlite") as notifier:
        notifier.add([event(1)])
        until(lambda: hook.taken == ["id1"])


def test_only_what_a_recipient_wants_is_sent(tmp_path, hook):
    unwanted = [event(1, level="notice"), event(2, shelved=True), event(3, event="acknowledged")]
    with sender(tmp_path, hook.table) as notifier:
        notifier.add([*unwanted, event(4, event="cleared"), event(5, event="not-armed", level="notice")])
        until(lambda: not notifier.status()[0].waiting)
    assert hook.taken == ["id4", "id5"]


def test_secrets_reach_the_server_and_nothing_else(tmp_path, hook, monkeypatch, caplog):
    table = '[[notify]]\nkind = "webhook"\nurl_env = "HOOK"\ntoken_env = "TOKEN"\nsigning_key_env = "TOKEN"\n'
    monkeypatch.setenv("HOOK", f"{hook.url}/{SECRET}")
    monkeypatch.delenv("TOKEN", raising=False)
    with pytest.raises(SiteError, match="variable TOKEN is not set"):
        sender(tmp_path, table)

    monkeypatch.setenv("TOKEN", SECRET)
    caplog.set_level(logging.DEBUG)
    hook.answer = lambda _: 307
    with sender(tmp_path, table) as notifier:
        notifier.add([event(1)])
        until(lambda: len(hook.seen) > 1)
    assert {path for path, _, _ in hook.seen} == {f"/{SECRET}"}  # the redirect was not followed
    _, headers, body = hook.seen[0]
    assert headers["Authorization"] == f"Bearer {SECRET}"
    assert headers["X-Signature"] == "sha256=" + hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest()
    assert "307" in caplog.text
    assert (
        SECRET not in f"{caplog.text} {notifier.status()} {body} {(tmp_path / 'outbox.sqlite').read_bytes()}"
    )


def test_a_dead_address_neither_holds_up_nor_floods_the_others(tmp_path):
    to = 'security = "none"\nto = "gone@example.org, control@example.org"\n'
    with Mailbox() as mailbox, sender(tmp_path, mailbox.table, to) as notifier:
        notifier.add([event(0), event(1, event="cleared")])
        until(lambda: not notifier.status()[1].waiting and notifier.status()[0].problem)
    assert [received["In-Reply-To"] for received in mailbox.emails] == [None, "<id0@example.org>"]


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_a_password_goes_only_to_a_server_whose_certificate_is_trusted(tmp_path, monkeypatch, system_program):
    key, certificate, passwords = tmp_path / "key.pem", tmp_path / "certificate.pem", []
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [system_program("openssl"), *request.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)

    def authenticator(server, session, envelope, mechanism, login):
        passwords.append(login.password.decode())
        return AuthResult(success=True)

    monkeypatch.setenv("PASSWORD", SECRET)
    login = 'to = "control@example.org"\nuser = "twin"\npassword_env = "PASSWORD"\n'
    with (
        Mailbox(tls_context=context, authenticator=authenticator) as mailbox,
        sender(tmp_path, mailbox.table, login) as notifier,
    ):
        notifier.add([event(1)])
        until(lambda: "SSLCertVerificationError" in notifier.status()[0].problem)
        assert not passwords
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        until(lambda: mailbox.emails)
    assert passwords == [SECRET]
