"""NeMo manifests: lines of `audio_filepath`, `text`, `duration` and perhaps `offset`."""

from pathlib import Path

from dimflow.speech.corpus.formats.json_lines import read_records, seconds_field, text_field
from dimflow.speech.corpus.importing import Importer
from dimflow.speech.corpus.model import Utterance


def read(path: Path, importer: Importer) -> None:
    """Without an `offset`, an entry is the whole file, so a rounded `duration` cuts nothing off."""
    for number, record in read_records(path, importer):
        with importer.at(path, number):
            text = text_field(record, "text")
            audio = importer.find_audio(text_field(record, "audio_filepath"), path)
            start = seconds_field(record, "offset", 0)
            duration = seconds_field(record, "duration", 0) if record.get("offset") is not None else 0
            speaker = text_field(record, "speaker", text_field(record, "speaker_id", ""))
            importer.collect(
                Utterance("", audio, text, speaker, start, start + duration if duration else None), path, number
            )
