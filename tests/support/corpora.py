"""One small corpus, and its files in each format that we read."""

import csv
import io
import json
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import soundfile

from dimflow.speech.corpus import Utterance

ROWS = [  # id, speaker, text
    ("19-198-0000", "19", "größe eins, zwei"),
    ("19-198-0001", "19", 'she said "go <on> & on'),
    ("26-495-0000", "26", "drei; vier"),
]


def write_noise(path, seconds=1.0, rate=8000, channels=1, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = np.random.default_rng(seed).normal(0, 0.1, (int(seconds * rate), channels))
    soundfile.write(path, samples, rate)
    return str(path)


def noise_corpus(folder, rows=ROWS):
    return [
        Utterance(id_, write_noise(folder / audio_name(id_), seed=seed), text, speaker)
        for seed, (id_, speaker, text) in enumerate(rows)
    ]


def audio_name(id_):
    speaker, chapter, _ = id_.split("-")
    return f"{speaker}/{chapter}/{id_}.flac"


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def table(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def lhotse_recording(id_, source, channels=(0,), **more):
    return {"id": id_, "sources": [{"type": "file", "channels": list(channels), "source": source}], **more}


def lhotse_supervision(id_, recording, text, speaker="s", start=0.0, duration=1.0, channel=0):
    times = {"start": start, "duration": duration, "channel": channel}
    return {"id": id_, "recording_id": recording, **times, "text": text, "speaker": speaker}


def format_files(format, rows=ROWS):
    """The text of each file by its name, for the audio of `noise_corpus`. The first name is the one to import."""
    entries = [(id_, speaker, text, audio_name(id_)) for id_, speaker, text in rows]
    recordings = [lhotse_recording(id_, audio) for id_, _, _, audio in entries]
    supervisions = [lhotse_supervision(id_, id_, text, speaker) for id_, speaker, text, _ in entries]
    cuts = [
        {"id": "cut", "start": 0, "duration": 1, "recording": recording, "supervisions": [supervision]}
        for recording, supervision in zip(recordings, supervisions, strict=True)
    ]
    chapters = {}
    for id_, _, text, audio in entries:
        name = audio.rpartition("-")[0] + ".trans.txt"
        chapters[name] = chapters.get(name, "") + f"{id_} {text}\n"
    bliss = "".join(
        f'<recording name="{id_}" audio="{audio}">\n<segment start="0" end="inf">\n'
        f"<speaker name={quoteattr(speaker)}/><orth>{escape(text)}</orth></segment></recording>\n"
        for id_, speaker, text, audio in entries
    )
    return {
        "bliss": {"corpus.xml": f'<?xml version="1.0"?>\n<corpus name="c">\n{bliss}</corpus>\n'},
        "kaldi": {
            "wav.scp": "".join(f"{id_} {audio}\n" for id_, _, _, audio in entries),
            "text": "".join(f"{id_} {text}\n" for id_, _, text, _ in entries),
            "utt2spk": "".join(f"{id_} {speaker}\n" for id_, speaker, _, _ in entries),
        },
        "lhotse": {"recordings.jsonl": json_lines(recordings), "supervisions.jsonl": json_lines(supervisions)},
        "lhotse cuts": {"cuts.jsonl": json_lines(cuts)},
        "nemo": {
            "manifest.json": json_lines(
                {"audio_filepath": audio, "duration": 0.99, "text": text, "speaker": speaker, "lang": "de"}
                for _, speaker, text, audio in entries
            )
        },
        "librispeech": {"SPEAKERS.TXT": "; comment\n60 | M | train | 20.18 | |CBW|Simon\n", **chapters},
        "sphinx": {
            "x.fileids": "".join(f"{audio.removesuffix('.flac')}\n" for _, _, _, audio in entries),
            "x.transcription": "".join(f"<s> {text} </s> ({id_})\n" for id_, _, text, _ in entries),
        },
        "common voice": {
            "test.tsv": "client_id\tpath\tsentence_id\tsentence\tup_votes\n"
            + "".join(f"{speaker}\t{audio}\t7\t{text}\t2\n" for _, speaker, text, audio in entries)
        },
        "csv": {"list.csv": table([("path", "text", "speaker"), *((a, t, s) for _, s, t, a in entries)])},
    }[format]


def write_files(folder, files, encode=str.encode):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encode(text))
    return folder / next(iter(files))
