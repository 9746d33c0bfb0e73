"""The rewards of Learning to Imitate."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from trainables.modeling.forward.packing import Ids
from trainables.modeling.sentence_encoder import embed_texts
from trainables.store.records import ModelSource


def edit_reward(attempt: Ids, target: Ids, max_distance: float) -> float:
    """r_abs = 1 − z/max(|ŷ|, |y|), or 0 where z is over `max_distance` of that length."""
    longer, distance = max(len(attempt), len(target), 1), Levenshtein.distance(attempt, target)
    return 1 - distance / longer if distance <= max_distance * longer else 0.0


def semantic_rewards(
    encoder: ModelSource, pairs: Sequence[tuple[str, str]], similarity: float
) -> NDArray[np.float64]:
    """r_sem: 1 where a pair's texts are equal, or both say something and the encoder agrees."""
    stripped = [(attempt.strip(), target.strip()) for attempt, target in pairs]
    to_compare = {pair for pair in stripped if all(pair) and pair[0] != pair[1]}
    texts = sorted({text for pair in to_compare for text in pair})
    vectors = dict(zip(texts, embed_texts(encoder, texts), strict=True)) if texts else {}
    similar = {(a, b) for a, b in to_compare if vectors[a] @ vectors[b] >= similarity}
    return np.array([float(a == b or (a, b) in similar) for a, b in stripped])
