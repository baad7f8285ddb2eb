"""Time and memory of importing corpora up to LibriSpeech's size, and of scoring an hour as one segment.

python benchmarks/corpus_import.py [UTTERANCES]
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

IMPORT = """
import sys
from dimflow.speech.corpus import write_corpus
from dimflow.speech.corpus.reading import import_corpus
write_corpus(sys.argv[1] + ".out", import_corpus(sys.argv[1]))
"""
LAYOUTS = {
    "wav.scp": "{id} audio/{id}.flac",
    "text": "{id} {text}",
    "list.tsv": "audio/{id}.flac\t{text}",
    "nemo.json": '{{"audio_filepath": "audio/{id}.flac", "text": "{text}"}}',
    "bliss.xml": '<recording name="{id}" audio="audio/{id}.flac"><segment><orth>{text}</orth></segment></recording>',
}
_rng = random.Random(0)
WORDS = ["".join(_rng.choices("ABCDEFGHIJKLMNOPQRST", k=_rng.randint(2, 7))) for _ in range(5000)]


def measure(name: str, *arguments: object) -> None:
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    print(f"{name:<36}{usage.ru_utime + usage.ru_stime:6.1f} CPU s{usage.ru_maxrss // 1024:6d} MB", flush=True)


def write_listings(folder: Path, count: int) -> list[Path]:
    """Each utterance has a file name of its own and 33 words, as in LibriSpeech."""
    (folder / "audio").mkdir(exist_ok=True)
    soundfile.write(folder / "sound.flac", np.zeros(1600), 16_000)
    for number in range(count):
        if not (link := folder / f"audio/{number}.flac").exists():
            link.symlink_to("../sound.flac")
    for name, layout in LAYOUTS.items():
        with open(folder / name, "w") as file:
            file.write('<corpus name="c">' * name.endswith(".xml"))
            for number in range(count):
                print(layout.format(id=number, text=" ".join(_rng.choices(WORDS, k=33))), file=file)
            file.write("</corpus>" * name.endswith(".xml"))
    return [folder / name for name in LAYOUTS if name != "text"]


def main(count: int = 280_000) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for size in (count // 10, count):
            for listing in write_listings(folder, size):
                measure(f"import {listing.name}, {size:,}", "-c", IMPORT, listing)
        words = _rng.choices(WORDS, k=12_000)
        heard = [_rng.choices([word, "", "X", f"{word} X"], [85, 4, 8, 3])[0] for word in words]
        for name, text in (("ref.trn", words), ("hyp.trn", heard)):
            (folder / name).write_text(f"{' '.join(text)} (s-1)\n")
        score = "-m", "dimflow.cli", "score", folder / "ref.trn", folder / "hyp.trn"
        measure("score 12,000 words", *score)
        measure("score their characters", *score, "-c")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
