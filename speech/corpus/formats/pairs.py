"""A folder of recordings, each with its transcript beside it in a `.txt` or `.lab` file of the same name."""

import os
from collections.abc import Iterator
from pathlib import Path

from dimflow.common.errors import InputError
from dimflow.common.text import read_lines
from dimflow.speech.corpus.importing import Importer, is_audio_name
from dimflow.speech.corpus.model import Utterance

_TRANSCRIPT_EXTENSIONS = (".txt", ".lab", ".TXT", ".LAB")


def recordings(folder: Path) -> Iterator[tuple[Path, Path | None]]:
    """Each audio file below `folder`, with its transcript if it has one. Hidden files and folders are passed over."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # A link may lead back up.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        present = set(names)
        for name in sorted(name for name in names if is_audio_name(name) and not name.startswith(".")):
            candidates = (stem + end for stem in (os.path.splitext(name)[0], name) for end in _TRANSCRIPT_EXTENSIONS)
            yield Path(parent, name), next((Path(parent, each) for each in candidates if each in present), None)


def read(path: Path, importer: Importer) -> None:
    """The speaker is the audio's folder below `path`."""
    for audio, transcript in recordings(path):
        with importer.at(audio):
            if transcript is None:
                raise InputError(f"it has no transcript: there is no {audio.stem}.txt beside it")
            text = " ".join(line for _, line in read_lines(transcript))
            speaker = "/".join(audio.parent.relative_to(path).parts)
            importer.collect(Utterance("", os.path.abspath(audio), text, speaker), audio, None)
