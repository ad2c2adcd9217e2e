"""The live page: a feed that results are published to, and the server that shows it."""

from twin.web.feed import LiveFeed
from twin.web.server import serve

__all__ = ["LiveFeed", "serve"]
