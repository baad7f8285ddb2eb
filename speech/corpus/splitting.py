"""Holding out speakers."""

import hashlib
from collections.abc import Sequence

from dimflow.common.errors import ConfigError
from dimflow.speech.corpus.model import Utterance


def split_by_speaker(
    utterances: Sequence[Utterance], held_out_speakers: int, *, seed: int = 0
) -> tuple[list[Utterance], list[Utterance]]:
    """The rest and the held-out part. The choice depends on the speakers' names and the seed, not on their order."""
    speakers = {utterance.speaker for utterance in utterances}
    if not 0 < held_out_speakers < len(speakers):
        raise ConfigError(
            f"cannot hold out {held_out_speakers} of {len(speakers)} speakers; both parts need at least one"
        )
    chosen = set(
        sorted(speakers, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())[:held_out_speakers]
    )
    rest = [utterance for utterance in utterances if utterance.speaker not in chosen]
    return rest, [utterance for utterance in utterances if utterance.speaker in chosen]
