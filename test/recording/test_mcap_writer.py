"""Our MCAP files, as the format's own library reads them."""

import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from robot_dynamics.recording.writers.mcap_writer import McapWriter


def test_the_index_finds_each_message_across_chunks(tmp_path):
    mcap = pytest.importorskip("mcap.reader")
    rng, path = np.random.default_rng(0), tmp_path / "a.mcap"
    sent = [(f"/{k % 3}", 100 + k + 5 * (k % 2), rng.bytes(k % 4000)) for k in range(2000)]
    with closing(McapWriter(path)) as writer:
        channels = {f"/{k}": writer.add_channel(f"/{k}", f"a/msg/A{k % 2}", "") for k in range(3)}
        for topic, time, data in sent:
            writer.write(channels[topic], time, data)
        writer.flush()
        with path.open("rb") as file:
            assert len(list(mcap.NonSeekingReader(file).iter_messages())) == len(sent)
        writer.finish("name", "key", "value")

    with path.open("rb") as file:
        reader = mcap.SeekingReader(file)
        summary, found = reader.get_summary(), reader.iter_messages(["/1"])
        wanted = sorted(m for m in sent if m[0] == "/1")
        assert [(c.topic, m.log_time, m.data) for _, c, m in found] == wanted
        assert [(m.name, m.metadata) for m in reader.iter_metadata()] == [
            ("name", {"key": "value"})
        ]
    spans = [(c.message_start_time, c.message_end_time) for c in summary.chunk_indexes]
    assert all(any(first <= time <= last for first, last in spans) for _, time, _ in sent)
    totals = summary.statistics
    assert totals.channel_message_counts == {1: 667, 2: 667, 3: 666}
    assert (totals.message_start_time, totals.message_end_time) == (100, 2104)
    assert totals.chunk_count == len(summary.chunk_indexes) > 2 == len(summary.schemas)


def test_its_memory_does_not_grow_with_the_file(tmp_path):
    with closing(McapWriter(tmp_path / "a.mcap")) as writer:
        channel = writer.add_channel("/a", "a/msg/A", "")
        tracemalloc.start()
        for time in range(2000):
            writer.write(channel, time, bytes(100))
            writer.flush()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert held < 20_000
