"""Ten times the context, streamed through memory: its time and peak memory against once."""

import json
import resource
import subprocess
import sys

MODEL, LENGTH = "EleutherAI/pythia-14m", 4096
LEVELS = {"intervals": [4, 16], "rank": 8}
METHODS = {
    "memory_levels": LEVELS,
    "sleep": LEVELS | {"slots": 2, "steps": 2, "prompts": 2, "max_new_tokens": 8},
}


def streamed(name, length):
    """Building one document, learning it in one pass, and answering its question."""
    from tests.speed.setting import cpu_seconds, load
    from tests.support.training import method_on
    from trainables.benchmarks.long_context.benchmark import StreamedContext

    model, method = load(MODEL), {"name": name, **METHODS[name]}

    def work(length):
        benchmark = StreamedContext(
            tokenizer=MODEL, lengths=length, rows=2, chunk_tokens=256, max_new_tokens=8
        )
        with method_on(model, method, epochs=1, batch_size=1) as own:
            own.begin(benchmark.episodes()[0])
            own.advance()
            benchmark.score(own.predictor(), 0)

    work(1280)  # Imports, and the reward's encoder.
    seconds, _ = cpu_seconds(lambda: work(length))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def case(name):
    """Each length has a process of its own, since a peak cannot be reset."""
    commands = ([sys.executable, "-m", __spec__.name, name, str(n * LENGTH)] for n in (1, 10))
    (seconds, peak), (longer, higher) = (json.loads(subprocess.check_output(c)) for c in commands)
    return {
        "seconds": [seconds, longer],
        "time_ratio": longer / seconds,
        "peak_mib": [peak, higher],
        "memory_ratio": higher / peak,
    }


def measure():
    return {name: case(name) for name in METHODS}


if __name__ == "__main__":
    print(json.dumps(streamed(sys.argv[1], int(sys.argv[2]))))
