import gzip
import ssl
import subprocess

import pytest

from testbed.servers import receiving
from testbed.synthetic_site import GNSS, write_site
from twin.config.influx import Influx
from twin.errors import SiteError
from twin.sinks.influx.cursor import BacklogCursor, Position
from twin.sinks.influx.sink import InfluxSink, influx_of, required_influx

URL = 'url = "http://127.0.0.1:8086"\n'


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('[influx]\nbucket = "b"', "influx: 'url' is missing"),
        ('[influx]\nurl = "127.0.0.1:8086"', "begins with https:// or http://"),
        ('[influx]\nurl = "http://me:hunter2@127.0.0.1"', "no password"),
        ('[influx]\nurl = "http://127.0.0.1/api/v2/write"', "only the server's address"),
        (f'[influx]\n{URL}Token = "hunter2"', "TWIN_INFLUX_TOKEN"),
        (f'[influx]\n{URL}token_env = "hunter2=="', "not the secret itself"),
        (f'[influx]\n{URL}ca_file = "ca.pem"', "only with an https"),
        (f"[[influx]]\n{URL}", "single brackets"),
        (f"[influxdb]\n{URL}", "Did you mean 'influx'"),
        ('[influx]\nurl = "https://127.0.0.1"\nca_file = "ca.pem"', "ca.pem, does not exist"),
        (f'[influx]\n{URL}token_env = "NOT_SET_ANYWHERE"', "NOT_SET_ANYWHERE is not set"),
        ("", "names no InfluxDB"),
    ],
)
def test_a_mistake_is_named_and_a_secret_is_not_repeated(tmp_path, table, words):
    def start():
        site = write_site(tmp_path, GNSS, table)
        InfluxSink(site, required_influx(site))

    with pytest.raises(SiteError, match=words) as error:
        start()
    assert "hunter2" not in str(error.value)


def test_the_environment_serves_sites_that_have_no_table(tmp_path, monkeypatch):
    monkeypatch.setenv("TWIN_INFLUX_URL", "HTTP://127.0.0.1:1/influx/ ")
    monkeypatch.setenv("TWIN_INFLUX_BUCKET", "fleet")
    monkeypatch.setenv("TWIN_INFLUX_ORG", "")
    assert influx_of(write_site(tmp_path, GNSS)) == Influx(url="http://127.0.0.1:1/influx", bucket="fleet")
    assert influx_of(write_site(tmp_path, GNSS, "[influx]\n", URL)) == Influx(url="http://127.0.0.1:8086")
    monkeypatch.setenv("TWIN_INFLUX_URL", "influx")
    with pytest.raises(SiteError, match="TWIN_INFLUX_URL: it must be an address"):
        influx_of(write_site(tmp_path, GNSS))


def test_a_certificate_is_verified(tmp_path, system_program):
    making = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test"
    command = [system_program("openssl"), *making.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    site = write_site(tmp_path, GNSS)
    with receiving(tls=context) as server:
        with pytest.raises(SiteError, match="ca_file"):
            InfluxSink(site, Influx(url=server.url)).send(["a b=1 1"])
        InfluxSink(site, Influx(url=server.url, ca_file="ca.pem")).send(["a b=2 2"])
    assert list(map(gzip.decompress, server.bodies)) == [b"a b=2 2"]


def test_the_position_outlasts_the_loss_of_its_file(tmp_path):
    BacklogCursor(path := tmp_path / "influx.sqlite").save(Position(7, 3, 1.5))
    path.unlink()
    assert BacklogCursor(path).load() == Position(7, 3, 1.5)
