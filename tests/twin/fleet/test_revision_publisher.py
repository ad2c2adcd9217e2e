import json

from testbed.synthetic_results import revise_as
from testbed.synthetic_site import GNSS, write_site
from twin.fleet.revision_publisher import RevisionPublisher
from twin.fleet.topic_sender import memory_outbox
from twin.store import Store


def test_a_revised_period_is_published_again_only_if_kafka_had_not_taken_it(tmp_path):
    revise_as(store := Store(write_site(tmp_path, GNSS)), {0: 0.25, 600: 0.5})

    def published(taken):
        """What a new worker sends, if Kafka takes so many messages."""
        publisher, bodies = RevisionPublisher(store, outbox := memory_outbox()), []
        for step in range(taken + 1):
            publisher.step()
            bodies += (json.loads(entry.item.value) for entry in outbox.oldest())
            outbox.acknowledge(outbox.oldest() if step < taken else [])
        assert all(body["quantity"] == "displacement" and body["revised_ns"] for body in bodies)
        return [body["value_m"][0][0] for body in bodies]

    assert published(taken=1) == [0.25, 0.5]
    assert published(taken=2) == [0.5]
    revise_as(store, {0: 0.75})
    assert published(taken=2) == [0.75]
