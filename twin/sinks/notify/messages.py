"""Formats an alarm event for a webhook and as an e-mail. Names from the site file stay plain text."""

import html
import json
from datetime import UTC, datetime
from email.message import EmailMessage
from uuid import uuid4

from streams.block import SECOND_NS
from streams.times import iso
from twin.config.notify import Email, WebhookFormat
from twin.results import ARMING, AlarmEvent
from twin.util.formatting import one_line
from twin.util.state_codec import to_tagged

FORMAT_VERSION = 1
_LONGEST_SUBJECT = 200
_LONGEST_CHAT_TEXT = 3000  # Google Chat takes 4,096 characters.
_CARD_COLOURS = {"notice": "accent", "warning": "warning", "critical": "attention"}
# Google Chat has no escapes. A backquote would end the block of plain text, and < begins a mention or a link.
_IN_GOOGLE_CHAT = str.maketrans("`<>", "'\N{FULLWIDTH LESS-THAN SIGN}\N{FULLWIDTH GREATER-THAN SIGN}")


def _headline(site: str, event: AlarmEvent, is_drill: bool) -> str:
    """Summarises the event in one line that has no control character."""
    level = "" if event.event in ARMING else f" ({event.level})"
    subject = f": {event.subject}" if event.subject else ""
    return one_line(f"{'DRILL ' * is_drill}[{site}] {event.rule} {event.event}{level}{subject}")[
        :_LONGEST_SUBJECT
    ]


def as_json(site: str, event: AlarmEvent, body_format: WebhookFormat, is_drill: bool) -> bytes:
    """Returns a webhook's body. Google Chat refuses one that has any key that it does not know."""
    title, details = _headline(site, event, is_drill), _details(site, event)[:_LONGEST_CHAT_TEXT]
    body: dict[str, object]
    match body_format:
        case "event":
            body = _event_fields(site, event, is_drill)
        case "teams":
            # The card is what Teams posts. The other fields are for a flow of the user's own at that address.
            body = _event_fields(site, event, is_drill)
            body |= {"type": "message", "attachments": [_adaptive_card(title, details, event)]}
        case "google-chat":
            plain = f"{title}\n{details}".translate(_IN_GOOGLE_CHAT)
            body = {"text": f"```\n{plain}\n```"}
        case "slack":
            body = {"text": html.escape(f"{title}\n{details}", quote=False), "mrkdwn": False}
    return json.dumps(body).encode()


def new_email(
    subject: str, recipient: Email, date: datetime | None = None, message_id: str | None = None
) -> EmailMessage:
    """Returns a message with its headers. By default it is of now, and has an id of its own."""
    message, domain = EmailMessage(), recipient.sender.partition("@")[2]
    # A name could pose as an encoded word, which readers would decode into anything, line breaks included.
    message["Subject"] = one_line(subject)[:_LONGEST_SUBJECT].replace("=?", "= ?")
    message["From"], message["To"] = recipient.sender, ", ".join(recipient.to)
    message["Date"] = date or datetime.now(UTC)
    message["Message-ID"] = f"<{message_id or uuid4().hex}@{domain}>"
    message["Auto-Submitted"] = "auto-generated"
    return message


def as_email(site: str, event: AlarmEvent, recipient: Email, is_drill: bool) -> EmailMessage:
    message = new_email(_headline(site, event, is_drill), recipient, _moment(event), event.id)
    if event.alarm_id not in ("", event.id):
        domain = recipient.sender.partition("@")[2]
        message["In-Reply-To"] = message["References"] = f"<{event.alarm_id}@{domain}>"
    message.set_content(_details(site, event), cte="quoted-printable")
    return message


def _event_fields(site: str, event: AlarmEvent, is_drill: bool) -> dict[str, object]:
    fields = to_tagged(event)
    time = iso(fields.pop("time_ns"), "ms")
    # A chat service that shows `text` would read &, < and > in it as mark-up.
    text = html.escape(f"{_headline(site, event, is_drill)}\n{event.message}", quote=False)
    return {
        "format_version": FORMAT_VERSION,
        "site": site,
        "time": time,
        **fields,
        "drill": is_drill,
        "text": text,
    }


def _details(site: str, event: AlarmEvent) -> str:
    """Returns the event's message, and then its facts, one to a line."""
    facts = {
        "Site": site,
        "Alarm": event.rule,
        "Event": event.event,
        "Level": event.level,
        "Concerns": event.subject,
        "Operator": event.operator,
        "Time": f"{_moment(event):%Y-%m-%d %H:%M:%S} UTC",
        "Id": event.id,
    }
    return "\n".join([event.message, "", *(f"{label}: {fact}" for label, fact in facts.items() if fact)])


def _moment(event: AlarmEvent) -> datetime:
    return datetime.fromtimestamp(event.time_ns // SECOND_NS, UTC)


def _adaptive_card(title: str, details: str, event: AlarmEvent) -> dict[str, object]:
    """Returns an attachment for Teams. It uses text runs, which unlike text blocks are not Markdown."""

    def paragraph(text: str, **style: str) -> dict[str, object]:
        return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, **style}]}

    colour = "good" if event.event in ("cleared", "armed") else _CARD_COLOURS[event.level]
    paragraphs = [paragraph(title, weight="bolder", color=colour)]
    paragraphs += [paragraph(line) for line in details.splitlines() if line]
    return {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": {"type": "AdaptiveCard", "version": "1.2", "fallbackText": title, "body": paragraphs},
    }
