"""Live sources. Each runs in a thread of its own, and hands what it receives to a `Sink`."""
