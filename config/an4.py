"""AN4, real speech from CMU: spelled names, numbers and dates. Run it with SIS_AN4_DIR=<folder with etc/ and wav/>."""

from sisyphus import tk

from dimflow.jobs.lm import TrainNgramJob
from dimflow.jobs.units import ImportLexiconJob, PhonemeUnitsJob
from dimflow.recipe.corpora import Corpora, an4, path_setting
from dimflow.recipe.ctc import recognize_greedily, recognize_with_lm
from dimflow.recipe.models import auxiliary_ctc, convolutional_ctc_network
from dimflow.recipe.steps import prepare_data, train_model
from dimflow.speech.augmentation import SpecAugment
from dimflow.speech.features import LogMel
from dimflow.speech.warping import Warp


def py() -> None:
    if folder := an4_folder():
        an4_systems("an4", an4(folder), folder.join_right("etc/an4.dic"), seed=1)


def an4_folder() -> tk.Path | None:
    if folder := path_setting("AN4_DIR"):
        return folder
    print("Skipping AN4: get it from https://github.com/cmusphinx/an4 and set SIS_AN4_DIR to its folder.")
    return None


def an4_systems(name: str, corpora: Corpora, dictionary: tk.Path, *, seed: int) -> None:
    """One model with two outputs: phonemes, searched with the lexicon and a trigram, and words, taken greedily."""
    # The dictionary's last variants are the careful ones that people spell with: the letter A is EY, not AH.
    lexicon = ImportLexiconJob(lexica=[dictionary], keep="last").add_alias("corpus/an4/lexicon")
    trigram = TrainNgramJob(texts=[corpora.train], order=3, vocabulary=lexicon.out_words).add_alias("corpus/an4/lm")
    data = prepare_data(
        name,
        corpora,
        units=PhonemeUnitsJob(lexicon=lexicon.out_lexicon),
        more_units={"words": "word"},
        features=LogMel(normalization="none"),
        subtract_speaker_mean=True,  # An utterance of one word is too short to give a mean of its own.
        speeds=(0.9, 1.0, 1.1),
        transforms=[Warp(), SpecAugment(max_bands=6, max_frames=10)],
        ctc_subsampling=4,
    )
    model = train_model(
        name,
        data,
        network=convolutional_ctc_network(width=128, blocks=7, kernel=9)
        | auxiliary_ctc("inner", source="block3", scale=0.4)
        | auxiliary_ctc("words", source="block7", target="words", scale=0.4),
        num_epochs=36,
        learning_rate=3e-3,
        seed=seed,
        extra_config={
            "optimizer": {"class": "adamw", "weight_decay": 0.2},
            "learning_rate_schedule": {"class": "one_cycle", "warmup": 0.2},
        },
    )
    recognize_with_lm(name, model, data, trigram.out_lm)
    recognize_greedily(f"{name}-greedy-words", model, data, layer="words", target="words")
