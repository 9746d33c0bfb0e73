"""The earlier `balance` of a user's own rows, which a run folder that began with it keeps."""

from trainables.store.records import Manifest

_FIRST_VERSION_ON_NLL = 3


def earlier_balance_warnings(manifest: Manifest) -> list[str]:
    benchmarks = (cell.settings.benchmark for cell in manifest.cells)
    arguments = (benchmark.arguments for benchmark in benchmarks if benchmark.name == "own")
    has_changed = any(each["against"] == "retrain" or each["holdout"] for each in arguments)
    if manifest.key_version >= _FIRST_VERSION_ON_NLL or not has_changed:
        return []
    return [
        "This sweep keeps the balance of the release that began it, which is less stable than "
        "today's and cannot be compared with it. For today's, run the sweep into a new folder."
    ]
