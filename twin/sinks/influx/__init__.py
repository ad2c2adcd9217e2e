"""Sends a site's results to InfluxDB. docs/how-to/grafana.md lists the measurements."""
