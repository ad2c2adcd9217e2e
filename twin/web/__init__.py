"""The live page and its API: a feed that results are published to, and the server that shows it."""

from twin.web.access import token_for
from twin.web.feed import LiveFeed
from twin.web.running import NamedSite, RunningSite, Vitals
from twin.web.server import serve

__all__ = ["LiveFeed", "NamedSite", "RunningSite", "Vitals", "serve", "token_for"]
