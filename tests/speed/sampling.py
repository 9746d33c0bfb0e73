"""Topic sampling from 5 million documents: its private memory, and its time against a tenth's."""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet

DOCUMENTS, TOPICS, BATCH = 5_000_000, 24, 10_000
# Three in four pass the default length filter. The whole corpus is 4.6 GB.
BODIES = pa.array([" ab" * words for words in (50, 380, 380, 400)])


def batches(count):
    for start in range(0, count, BATCH):
        numbers = np.arange(start, start + BATCH)
        ids = pa.array(numbers).cast(pa.string())
        topics = pa.array(np.random.default_rng(start).integers(TOPICS, size=BATCH))
        yield pa.record_batch(
            {
                "doc_id": ids,
                "weborganizer_topic": topics.cast(pa.string()),
                "text": compute.binary_join_element_wise(ids, BODIES.take(numbers % 4), ""),
            }
        )


def write(path, count):
    if path.suffix == ".jsonl":
        with path.open("w") as file:
            for batch in batches(count):
                file.writelines(json.dumps(row) + "\n" for row in batch.to_pylist())
        return
    writer = parquet.ParquetWriter if path.suffix == ".parquet" else pa.ipc.new_stream
    with writer(str(path), next(batches(count)).schema) as file:
        for batch in batches(count):
            file.write_batch(batch)


def sample(path):
    """At the default sizes: the index, all three sets with their texts, a redraw, the manifest."""
    from trainables.benchmarks.topics.benchmark import Topics

    start, benchmark = time.process_time(), Topics(data=path, topic="0")
    redrawn = benchmark.episodes()[0].retain_at(200)
    manifest = benchmark.manifests()["sampling_manifest.json"]
    assert manifest["counts"] == {"forget": 2000, "retain": len(redrawn), "holdout": 50 * TOPICS}
    assert len(redrawn) == 1000 * (TOPICS - 1)
    return time.process_time() - start


def case(suffix, count):
    """The kernel's own peak counts a mapped file's pages, so private memory is polled."""
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, f"corpus.{suffix}"), count)
        command, peak = [sys.executable, "-m", __spec__.name, path], 0
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            while child.poll() is None:
                status = Path(f"/proc/{child.pid}/status").read_text()
                peak = max([peak, *map(int, re.findall(r"RssAnon:\s+(\d+)", status))])
                time.sleep(0.01)
            return {"seconds": float(child.stdout.read()), "private_mb": peak * 1024 / 1e6}


def measure():
    tenths = {suffix: case(suffix, DOCUMENTS // 10) for suffix in ("arrow", "parquet", "jsonl")}
    whole = case("arrow", DOCUMENTS)
    ratio = whole["seconds"] / tenths["arrow"]["seconds"]
    return {"a_tenth": tenths, "arrow": whole, "time_ratio": ratio}


if __name__ == "__main__":
    print(sample(sys.argv[1]))
