"""What to say of a folder that an earlier version of the scoring filled, from its records alone."""

from trainables.store.records import SCORING_VERSION, Manifest


def outdated_notes(manifest: Manifest) -> list[str]:
    if manifest.scoring_version == SCORING_VERSION:
        return []
    return [
        "An earlier release scored this sweep, and fixes since may change its numbers. "
        "`sweep resume` checks, and scores it again if they do."
    ]
