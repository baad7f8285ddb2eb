"""Ready-made corpora."""

from dataclasses import dataclass

from sisyphus import tk

from dimflow.jobs.corpus import ImportSphinxJob, SplitBySpeakerJob, SynthesizeDigitsJob

# eSpeak NG's voice variants. No voice is in two sets.
_TRAIN_VOICES = (
    *("m1", "m2", "m3", "m4", "m5", "f1", "f2", "f3", "klatt", "klatt2", "Alex", "Alicia", "Andrea", "Andy", "Annie"),
    *("Denis", "Diogo", "Gene", "Henrique", "Hugo", "Lee", "Mario", "Michael", "adam", "anika", "aunty", "belinda"),
    *("boris", "david", "ed", "grandma", "grandpa", "iven", "john", "linda", "max", "paul", "quincy", "rob", "steph"),
)
_DEV_VOICES = ("m6", "f4", "klatt3", "antonio", "norbert", "shelby")
_TEST_VOICES = ("m7", "f5", "klatt4", "gustave", "travis", "victor")


@dataclass(frozen=True)
class Corpora:
    """The corpus files of an experiment. Every choice is made on `dev`; `test` only gives the final figure."""

    train: tk.Path
    dev: tk.Path
    test: tk.Path


def synthetic_digits() -> Corpora:
    """Connected digits spoken by eSpeak NG, with other voices in each set."""
    sets = {"train": (_TRAIN_VOICES, 25), "dev": (_DEV_VOICES, 25), "test": (_TEST_VOICES, 25)}
    corpora = {}
    for seed, (name, (voices, count)) in enumerate(sets.items()):
        job = SynthesizeDigitsJob(voices=voices, utterances_per_voice=count, seed=seed)
        corpora[name] = job.add_alias(f"corpus/digits/{name}").out_corpus
    return Corpora(**corpora)


def an4(folder: tk.Path, *, dev_speakers: int = 8) -> Corpora:
    """CMU's AN4, from the folder that holds `etc/` and `wav/`. It has no dev set, so training speakers are held out."""
    train, test = (
        ImportSphinxJob(
            fileids=folder.join_right(f"etc/an4_{name}.fileids"),
            transcription=folder.join_right(f"etc/an4_{name}.transcription"),
            audio_folder=folder.join_right("wav"),
        ).add_alias(f"corpus/an4/{name}")
        for name in ("train", "test")
    )
    split = SplitBySpeakerJob(corpus=train.out_corpus, held_out_speakers=dev_speakers).add_alias("corpus/an4/split")
    return Corpora(train=split.out_rest, dev=split.out_held_out, test=test.out_corpus)
