import os
import time

from testbed.synthetic_results import revise_as, times
from testbed.synthetic_site import SURVEYED_GNSS, write_site
from twin.results import Series
from twin.store import Store, compaction
from twin.store.index import DAY_S


def at(seconds):
    return int(times(seconds))


def test_a_days_revisions_are_merged_and_a_later_one_outranks_them(tmp_path):
    store = Store(site := write_site(tmp_path, SURVEYED_GNSS))

    def lows_m(store):
        history = store.history(Series("mid", "z"), at(0), at(1800), 3)
        assert history.low.tolist() == store.estimates()["value_m"].to_list()
        return history.low.tolist()

    def merge():
        for due in compaction.due_merges(store, time.time() / DAY_S + 1):
            compaction.merge(store, *due)

    revise_as(store, {0: 1.0, 600: 2.0, 1200: 3.0})
    old_index = store.index.path.read_bytes()
    merge()
    assert (len(store.revisions.sizes()), lows_m(store)) == (2, [1, 2, 3])
    store.index.path.write_bytes(old_index)
    store.heal()
    assert not store.losses()
    revise_as(store, {600: 4.0, 1200: 5.0})
    store.index.path.unlink()
    assert lows_m(Store(site, create=False)) == [1, 4, 5]

    (store := Store(site)).heal()
    merge()
    assert (len(store.revisions.sizes()), lows_m(store)) == (2, [1, 4, 5])
    assert store.revisions.spans(at(0), at(3600)) == [(at(0), at(1800))]
    os.truncate(min(store.revisions.folder.glob("*/*")), 100)
    store.heal()
    assert sorted(loss.first_ns for loss in store.losses()) == [at(0), at(600), at(1200)]
