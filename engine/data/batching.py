"""Planning an epoch's batches from lengths alone, before any data is read."""

import re
from collections.abc import Sequence

import numpy as np

from dimflow.common.errors import ConfigError, describe_unknown
from dimflow.engine.data.dataset import Dataset, Indices

ORDERINGS = ("default", "reverse", "random", "sorted", "sorted_reverse", "laplace:N", "sort_bin_shuffle:N")
_BINNED = re.compile(r"(?P<method>laplace|sort_bin_shuffle)(:(?P<per_bin>\.)?(?P<number>[1-9]\d*))?")


def order_sequences(lengths: Indices, ordering: str, rng: np.random.Generator) -> Indices:
    """The orderings of RETURNN. The binned ones put sequences of like length together; `.N` means N in each bin."""
    if binned := _BINNED.fullmatch(ordering):
        number = int(binned["number"] or 2)
        bins = max(len(lengths) // number, 2) if binned["per_bin"] else number
        shuffled = rng.permutation(len(lengths))
        if binned["method"] == "laplace":  # Random bins, sorted up and down in turn.
            parts = [_by_length(part, lengths)[:: (-1) ** n] for n, part in enumerate(np.array_split(shuffled, bins))]
            return np.concatenate(parts)
        parts = np.array_split(_by_length(shuffled, lengths), bins)
        return np.concatenate([parts[n] for n in rng.permutation(bins)])
    match ordering:
        case "default":
            return np.arange(len(lengths))
        case "reverse":
            return np.arange(len(lengths))[::-1]
        case "random":
            return rng.permutation(len(lengths))
        case "sorted":
            return np.argsort(lengths, kind="stable")
        case "sorted_reverse":
            return np.argsort(-lengths, kind="stable")
    raise ConfigError(describe_unknown("seq_ordering", ordering, ORDERINGS))


def _by_length(indices: Indices, lengths: Indices) -> Indices:
    return indices[np.argsort(lengths[indices], kind="stable")]


def plan_batches(
    dataset: Dataset,
    keys: Sequence[str],
    *,
    ordering: str | None = None,
    batch_size: int | None = None,
    max_seqs: int | None = None,
    seed: int = 0,
    epoch: int = 1,
) -> list[Indices]:
    """Cut the ordered sequences into batches of at most `max_seqs` sequences and `batch_size` padded frames.

    A sequence that is longer than `batch_size` gets a batch of its own.
    """
    longest = np.max([dataset.streams[key].lengths for key in keys], axis=0)
    order = order_sequences(longest, ordering or dataset.seq_ordering, np.random.default_rng([seed, epoch]))
    cuts, count, frames = [], 0, 0
    for place, length in enumerate(longest[order].tolist()):
        count, frames = count + 1, max(frames, length)
        if count > 1 and ((max_seqs and count > max_seqs) or (batch_size and count * frames > batch_size)):
            cuts.append(place)
            count, frames = 1, length
    return np.split(order, cuts) if len(order) else []
