"""Jobs that make and divide corpora."""

from collections.abc import Sequence

from sisyphus import tk

from dimflow.jobs.base import ONE_CORE, DimflowJob, Resources
from dimflow.speech.corpus import read_corpus, write_corpus
from dimflow.speech.corpus.digits import synthesize_digits
from dimflow.speech.corpus.sphinx import read_sphinx
from dimflow.speech.corpus.splitting import split_by_speaker


class SynthesizeDigitsJob(DimflowJob):
    """Have eSpeak NG's voice variants speak random strings of digits."""

    def __init__(
        self, *, voices: Sequence[str], utterances_per_voice: int, seed: int, resources: Resources = ONE_CORE
    ) -> None:
        self.voices, self.utterances_per_voice, self.seed, self.resources = (
            voices,
            utterances_per_voice,
            seed,
            resources,
        )
        self.out_audio = self.output_path("audio", directory=True)
        self.out_corpus = self.output_path("corpus.jsonl")

    def run(self) -> None:
        utterances = synthesize_digits(self.out_audio.get_path(), self.voices, self.utterances_per_voice, self.seed)
        write_corpus(self.out_corpus.get_path(), utterances)


class ImportSphinxJob(DimflowJob):
    """Read a corpus in CMU Sphinx's layout. The audio stays where it is."""

    def __init__(self, *, fileids: tk.Path, transcription: tk.Path, audio_folder: tk.Path) -> None:
        self.fileids, self.transcription, self.audio_folder = fileids, transcription, audio_folder
        self.out_corpus = self.output_path("corpus.jsonl")

    def run(self) -> None:
        utterances = read_sphinx(self.fileids.get_path(), self.transcription.get_path(), self.audio_folder.get_path())
        write_corpus(self.out_corpus.get_path(), utterances)


class SplitBySpeakerJob(DimflowJob):
    """Hold some speakers out, for instance as a dev set."""

    def __init__(self, *, corpus: tk.Path, held_out_speakers: int, seed: int = 0) -> None:
        self.corpus, self.held_out_speakers, self.seed = corpus, held_out_speakers, seed
        self.out_rest = self.output_path("rest.jsonl")
        self.out_held_out = self.output_path("held_out.jsonl")

    def run(self) -> None:
        rest, held_out = split_by_speaker(read_corpus(self.corpus.get_path()), self.held_out_speakers, seed=self.seed)
        write_corpus(self.out_rest.get_path(), rest)
        write_corpus(self.out_held_out.get_path(), held_out)
