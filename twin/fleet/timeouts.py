"""How long a worker waits for Kafka before it acts."""

from dataclasses import dataclass

from twin.web.running import HUNG_AFTER_S


@dataclass(frozen=True)
class Timeouts:
    """The defaults are those that docs/how-to/fleet.md describes."""

    # A worker counts as cut off when Kafka has not answered for this long.
    disconnected_s: float = 5.0
    # After an outage, the sites' clocks stay stopped for this long, while gateways send what they spooled.
    settle_s: float = 20.0
    # The `source` alarm takes these levels when no samples could be read for this long.
    warning_s: float = 10.0
    critical_s: float = 60.0
    # A checkpoint waits this long for Kafka to acknowledge the results before it.
    delivery_s: float = 5.0
    # A worker that has not renewed its lease on a site for this long is fenced off from it.
    lease_s: float = 30.0
    # The liveness probe fails when there has been no progress for this long.
    hung_s: float = HUNG_AFTER_S


DEFAULT_TIMEOUTS = Timeouts()
