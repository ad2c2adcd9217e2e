"""One attempt to deliver one alarm event, by webhook or by e-mail.

Failures are worded here, because a library's own error message may contain a secret.
"""

import hashlib
import hmac
import logging
import smtplib
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage

import httpx

from twin.config.notify import Email, Webhook, is_web_address, secret
from twin.errors import SiteError
from twin.results import AlarmEvent
from twin.sinks.notify.messages import as_email, as_json
from twin.sinks.retry_after import retry_after_s

_TIMEOUT_S = 15.0
_PORTS = {"starttls": 587, "tls": 465, "none": 25}


class DeliveryError(Exception):
    """An attempt has failed. With `is_refusal`, the server works but did not accept this one message."""

    def __init__(self, problem: str, is_refusal: bool = False, wait_s: float = 0.0) -> None:
        super().__init__(problem)
        self.is_refusal = is_refusal
        self.wait_s = wait_s  # for how long the server has asked to be left alone


class WebhookSender:
    """Posts each event as JSON, with a token and a signature if the recipient has them."""

    def __init__(self, site: str, recipient: Webhook) -> None:
        self._site, self._url = site, recipient.url or secret(recipient.url_env or "")
        if not is_web_address(self._url):
            raise SiteError(f"{recipient.url_env} must hold an address that begins with https:// or http://")
        self._format = recipient.format_for(self._url)
        self._headers = {"Content-Type": "application/json"}
        if recipient.token_env:
            self._headers["Authorization"] = f"Bearer {secret(recipient.token_env)}"
        self._key = secret(recipient.signing_key_env).encode() if recipient.signing_key_env else None
        logging.getLogger("httpx").setLevel(logging.WARNING)  # Below that, it logs each address in full.

    def deliver(self, event: AlarmEvent, is_drill: bool) -> None:
        body = as_json(self._site, event, self._format, is_drill)
        headers = self._headers | {"Idempotency-Key": event.id}
        if self._key:
            headers["X-Signature"] = f"sha256={hmac.new(self._key, body, hashlib.sha256).hexdigest()}"
        try:
            # The answer is streamed, so that little or none of its body is read. A redirect is not followed.
            with httpx.stream("POST", self._url, content=body, headers=headers, timeout=_TIMEOUT_S) as answer:
                status = answer.status_code
                start = next(answer.iter_bytes(), b"") if self._format == "teams" else b""
        except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
            raise DeliveryError(f"the server cannot be reached ({type(error).__name__})") from None
        if not httpx.codes.is_success(status):
            raise DeliveryError(
                f"the server answered {status} {httpx.codes.get_reason_phrase(status)}",
                is_refusal=status in (400, 413, 422, 500),
                wait_s=retry_after_s(answer.headers.get("Retry-After")),
            )
        if b"delivery failed" in start:  # A connector of Teams says so with the status 200.
            raise DeliveryError("Teams took the message but did not post it", is_refusal=True)


class EmailSender:
    """Sends to a single address, so that a full mailbox neither holds up nor floods the other addresses."""

    def __init__(self, site: str, recipient: Email, address: str) -> None:
        self._site, self._recipient, self._address = site, recipient, address
        self._password = secret(recipient.password_env) if recipient.password_env else ""

    def deliver(self, event: AlarmEvent, is_drill: bool) -> None:
        self.send(as_email(self._site, event, self._recipient, is_drill))

    def send(self, message: EmailMessage) -> None:
        recipient = self._recipient
        try:
            with closing(self._connect()) as server:
                if recipient.security == "starttls":
                    server.starttls(context=ssl.create_default_context())
                if recipient.user:
                    server.login(recipient.user, self._password)
                server.send_message(message, recipient.sender, [self._address])
                with suppress(OSError):  # The server has the message, even if QUIT fails.
                    server.quit()
        except smtplib.SMTPAuthenticationError:
            raise DeliveryError("the server refused the user or the password") from None
        except smtplib.SMTPRecipientsRefused:
            raise DeliveryError("the server refused the address") from None
        except smtplib.SMTPNotSupportedError:
            raise DeliveryError("the server does not offer the security or the login that is set") from None
        except smtplib.SMTPResponseException as error:
            is_refusal = isinstance(error, smtplib.SMTPDataError)
            raise DeliveryError(f"the server answered {error.smtp_code}", is_refusal) from None
        except (OSError, UnicodeError) as error:
            raise DeliveryError(f"the server cannot be reached ({type(error).__name__})") from None

    def _connect(self) -> smtplib.SMTP:
        host, security = self._recipient.host, self._recipient.security
        port = self._recipient.port or _PORTS[security]
        if security == "tls":
            return smtplib.SMTP_SSL(host, port, timeout=_TIMEOUT_S, context=ssl.create_default_context())
        return smtplib.SMTP(host, port, timeout=_TIMEOUT_S)


EventSender = WebhookSender | EmailSender


def senders_for(site: str, recipient: Webhook | Email) -> dict[str, EventSender]:
    """Returns a sender for each route, under a name that is the same in every run and holds no secret."""
    if isinstance(recipient, Webhook):
        return {recipient.name: WebhookSender(site, recipient)}
    return {
        f"{recipient.name} ({address})": EmailSender(site, recipient, address) for address in recipient.to
    }
