"""Turning a corpus into a dataset of features and labels."""

from collections.abc import Iterator, Sequence

import numpy as np

from dimflow.common.errors import ConfigError, InputError, raise_problems
from dimflow.common.files import StrPath
from dimflow.engine.data.dataset import Arrays
from dimflow.engine.data.hdf import StreamFormat, write_hdf
from dimflow.speech.audio import read_audio
from dimflow.speech.corpus import Utterance
from dimflow.speech.features import LogMel
from dimflow.speech.units import Units


def write_features(
    path: StrPath, utterances: Sequence[Utterance], features: LogMel, *, units: Units | None = None, speed: float = 1.0
) -> None:
    """Write an HDF dataset with the key "data" and, given `units`, the key "classes". Tags are the utterances' ids.

    `speed` changes tempo and pitch together, as playing a tape faster does.
    """
    if not speed > 0:
        raise ConfigError(f"the speed must be above 0, not {speed}")
    formats = {"data": StreamFormat(features.num_bands)}
    if units is not None:
        formats["classes"] = StreamFormat(len(units), sparse=True)

    def sequences() -> Iterator[tuple[str, Arrays]]:
        problems = []
        for each in utterances:
            try:
                rate = features.sample_rate / speed
                samples = read_audio(each.audio, rate, start=each.start, end=each.end, channel=each.channel)
            except InputError as error:
                problems.append(f'utterance "{each.id}": {error}')
                continue
            labels = {} if units is None else {"classes": np.array(units.encode(each.text), np.int32)}
            yield each.id, {"data": features(samples), **labels}
        raise_problems("the corpus", problems)

    write_hdf(path, formats, sequences())
