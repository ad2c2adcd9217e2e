"""Other programs' messages, through a real broker into a running site."""

import json
import shutil
import time

import pytest

from streams.sources import mqtt
from testbed.servers import until
from testbed.service import Broker, make_site, service, source
from twin.config.site_file import load_site
from twin.errors import SiteError


def site_on(folder, broker, topic):
    keys = f'host = "127.0.0.1"\nport = {broker.port}\ntopic = "{topic}"\nclient_id = "fixed"\n'
    return make_site(folder, source("broker", "mqtt", keys + 'json = { values = "data", time = "meta.at" }'))


def sample(height_m):
    return json.dumps({"meta": {"at": time.time()}, "data": {"Height": height_m}})


def heights(runner):
    return set(runner.store.raw()["value"]) if runner.store.span("raw") else set()


@pytest.mark.parametrize("topic", ["river/#", "$share/twins/river/#"])
def test_a_named_session_takes_nothing_from_its_former_topic(system_program, tmp_path, topic):
    with Broker(system_program("mosquitto"), tmp_path / "broker") as broker, broker.publisher() as publish:
        with service(site_on(tmp_path, broker, "canal/#")) as (_, runner):
            until(lambda: publish(sample(1), "canal/deck") or heights(runner))
        publish(sample(2), "canal/deck")  # which the broker queues
        with service(site_on(tmp_path, broker, topic)) as (_, runner):
            until(lambda: publish(sample(3)) or len(heights(runner)) > 1)
            (ingest,) = (each for each in runner.ingests if each.source.name == "broker")
            refused = ingest.counts["set_aside"]
            publish(sample(4), "canal/deck")
            until(lambda: publish(sample(5)) or len(heights(runner)) > 2)
            assert ingest.counts["set_aside"] == refused > 0
            assert max(heights(runner)) - min(heights(runner)) == pytest.approx(4)
            assert len(heights(runner)) == 3


def test_a_copy_leaves_its_running_original_the_session_and_a_restored_site_takes_it(
    system_program, tmp_path, monkeypatch
):
    def copied(name):
        return load_site(shutil.copytree(site.folder, tmp_path / name))

    with Broker(system_program("mosquitto"), tmp_path / "broker") as broker, broker.publisher() as publish:
        with service(site := site_on(tmp_path / "original", broker, "river/#")) as (_, runner):
            until(lambda: publish(sample(0)) or heights(runner))
        copy, restored, sent = copied("copy"), copied("restored"), set()
        with service(site) as (_, runner):
            until(lambda: publish(sample(1)) or 1 in heights(runner))
            with service(copy) as (_, of_copy):
                until(lambda: sent.add(len(sent)) or publish(sample(len(sent))) or len(heights(of_copy)) > 5)
                publish(sample(-1))
                until(lambda: -1 in heights(of_copy) and {-1, *sent} <= heights(runner))
        publish(sample(-2))
        monkeypatch.setattr(mqtt, "_PROBE_S", 0.2)
        with service(restored) as (_, runner):
            until(lambda: -2 in heights(runner))


@pytest.mark.parametrize(
    ("paths", "said"), [('{ name = "id" }', "both name and value"), ('{ tim = "t" }', "tim")]
)
def test_a_mistake_in_the_paths_is_named(tmp_path, paths, said):
    with pytest.raises(SiteError, match=said):
        make_site(tmp_path, source("posts", "http", f"json = {paths}"))
