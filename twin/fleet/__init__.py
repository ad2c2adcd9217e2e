"""Many sites on Kafka: `gateway.py` sends their samples, `worker.py` runs them, `page.py` shows them."""
