"""LibriSpeech: `part/speaker/chapter/` holds the audio beside `speaker-chapter.trans.txt`."""

from pathlib import Path

from dimflow.common.errors import InputError
from dimflow.common.text import read_lines
from dimflow.speech.corpus.importing import Importer
from dimflow.speech.corpus.model import Utterance


def transcripts(folder: Path) -> list[Path]:
    """Those of a chapter, a speaker, a part, or a folder of parts."""
    for depth in range(4):
        found = folder.glob("*/" * depth + "[!.]*.trans.txt*")
        if files := sorted(file for file in found if file.name.endswith((".txt", ".txt.gz"))):
            return files
    return []


def read(path: Path, importer: Importer) -> None:
    """The speaker is in each id, so SPEAKERS.TXT is not needed."""
    files = transcripts(path) if path.is_dir() else [path]
    if len(parts := sorted({file.parent.parent.parent.name for file in files})) > 1:
        raise InputError(f"{path} has several parts of LibriSpeech; name one of {', '.join(parts)}")
    for file in files:
        for number, line in read_lines(file):
            id_, *text = line.split(maxsplit=1)
            with importer.at(file, number):
                audio = importer.find_audio(id_, file)
                importer.collect(Utterance(id_, audio, "".join(text), id_.partition("-")[0]), file, number)
