"""Ready-made corpora."""

from dataclasses import dataclass

from sisyphus import tk

from dimflow.jobs.corpus import ImportCorpusJob, NormalizeCorpusJob, SplitBySpeakerJob, SynthesizeDigitsJob
from dimflow.speech.normalization import Normalization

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

    @property
    def held_out(self) -> dict[str, tk.Path]:
        return {"dev": self.dev, "test": self.test}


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
    train, test = (folder.join_right(f"etc/an4_{name}.fileids") for name in ("train", "test"))
    return import_corpora("an4", train=train, dev=dev_speakers, test=test)


def import_corpora(
    name: str,
    *,
    train: tk.Path,
    test: tk.Path,
    dev: tk.Path | int = 1,
    normalization: Normalization | None = None,
) -> Corpora:
    """Corpora in any format. A number as `dev` holds out that many training speakers."""
    corpora = {}
    for part, path in (("train", train), ("dev", dev), ("test", test)):
        if not isinstance(path, int):
            corpora[part] = ImportCorpusJob(path=path).add_alias(f"corpus/{name}/{part}").out_corpus
            if normalization:
                job = NormalizeCorpusJob(corpus=corpora[part], normalization=normalization)
                corpora[part] = job.add_alias(f"corpus/{name}/{part}-normalized").out_corpus
    if isinstance(dev, int):
        split = SplitBySpeakerJob(corpus=corpora["train"], held_out_speakers=dev).add_alias(f"corpus/{name}/split")
        corpora |= {"train": split.out_rest, "dev": split.out_held_out}
    return Corpora(**corpora)
