"""AN4, real speech from CMU: spelled names, numbers and dates. Run it with SIS_AN4_DIR=<folder with etc/ and wav/>."""

import os

from sisyphus import gs, tk

from dimflow.recipe.corpora import an4
from dimflow.recipe.ctc import ctc_experiment
from dimflow.recipe.models import convolutional_ctc_network
from dimflow.speech.augmentation import SpecAugment


def py() -> None:
    folder = getattr(gs, "AN4_DIR", None)
    if not folder:
        print("Skipping AN4: get it from https://github.com/cmusphinx/an4 and set SIS_AN4_DIR to its folder.")
        return
    ctc_experiment(
        "an4",
        an4(tk.Path(os.path.realpath(os.path.expanduser(str(folder))))),
        network=convolutional_ctc_network(width=128, dropout=0.15),
        speeds=(0.9, 1.0, 1.1),
        spec_augment=SpecAugment(time_masks=3, max_frames=15),
        num_epochs=24,
        learning_rate=3e-3,
        extra_config={"optimizer": {"class": "adamw", "weight_decay": 0.1}},
        blank_penalty=0.0,
    )
