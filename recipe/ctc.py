"""A CTC system from corpora to word error rates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sisyphus import tk

from dimflow.jobs.base import ONE_CORE, Resources
from dimflow.jobs.features import ExtractFeaturesJob
from dimflow.jobs.scoring import ScoreJob
from dimflow.jobs.search import GreedyCtcSearchJob
from dimflow.jobs.training import TRAINING_RESOURCES, TrainJob
from dimflow.jobs.units import CollectUnitsJob
from dimflow.recipe.corpora import Corpora
from dimflow.recipe.results import register_results
from dimflow.speech.augmentation import SpecAugment
from dimflow.speech.features import LogMel

_BEHAVIOR_VERSION = 38  # Part of every id, so it does not follow the engine's latest.
_LOG_MEL, _SPEC_AUGMENT = LogMel(), SpecAugment()


@dataclass(frozen=True)
class CtcExperiment:
    training: TrainJob
    scores: Mapping[str, ScoreJob]  # by set


def ctc_experiment(
    name: str,
    corpora: Corpora,
    *,
    network: Mapping[str, Any],
    num_epochs: int,
    learning_rate: float = 2e-3,
    units: str = "word",
    features: LogMel = _LOG_MEL,
    speeds: Sequence[float] = (1.0,),
    spec_augment: SpecAugment | None = _SPEC_AUGMENT,
    max_seqs: int = 8,
    seed: int = 42,
    extra_config: Mapping[str, Any] | None = None,
    blank_penalty: float = 0.0,
    train_resources: Resources = TRAINING_RESOURCES,
    search_resources: Resources = ONE_CORE,
) -> CtcExperiment:
    """Train `network` with AdamW and a one-cycle rate, recognise dev and test greedily, and register the results.

    An epoch sees each training utterance at each of the `speeds`. `extra_config` overrides keys of the training config.
    """
    vocabulary = CollectUnitsJob(corpus=corpora.train, kind=units).add_alias(f"{name}/units")

    def extract(part: str, corpus: tk.Path, *, labelled: bool, speed: float = 1.0) -> tk.Path:
        labels = vocabulary.out_units if labelled else None
        job = ExtractFeaturesJob(corpus=corpus, features=features, units=labels, speed=float(speed))
        return job.add_alias(f"{name}/features/{part}").out_hdf

    train_files = [extract(f"train-{speed}", corpora.train, labelled=True, speed=speed) for speed in speeds]
    dev = {"class": "HDFDataset", "files": [extract("dev", corpora.dev, labelled=True)], "seq_ordering": "sorted"}
    test = {"class": "HDFDataset", "files": [extract("test", corpora.test, labelled=False)], "seq_ordering": "sorted"}

    config = {
        "behavior_version": _BEHAVIOR_VERSION,
        "extern_data": {"data": {"dim": features.num_bands}, "classes": {"dim": vocabulary.out_size, "sparse": True}},
        "network": network,
        "train": {
            "class": "HDFDataset",
            "files": train_files,
            "seq_ordering": "laplace:.128",
            "transforms": [spec_augment] if spec_augment else [],
        },
        "dev": dev,
        "max_seqs": max_seqs,
        "optimizer": {"class": "adamw"},
        "learning_rate": learning_rate,
        "learning_rate_schedule": {"class": "one_cycle"},
        "gradient_clip_global_norm": 5.0,
        "random_seed": seed,
        **(extra_config or {}),
    }
    training = TrainJob(config=config, num_epochs=num_epochs, resources=train_resources).add_alias(f"{name}/train")
    tk.register_output(f"{name}/learning_rates", training.out_learning_rates)

    scores = {}
    for part, corpus, dataset in (("dev", corpora.dev, dev), ("test", corpora.test, test)):
        search = GreedyCtcSearchJob(
            config={key: config[key] for key in ("behavior_version", "extern_data", "network")},
            checkpoint=training.out_checkpoints[num_epochs],
            dataset=dataset,
            units=vocabulary.out_units,
            blank_penalty=blank_penalty,
            resources=search_resources,
        ).add_alias(f"{name}/search/{part}")
        scores[part] = ScoreJob(corpus=corpus, hypotheses=search.out_hypotheses).add_alias(f"{name}/score/{part}")
    register_results(name, scores)
    return CtcExperiment(training, scores)
