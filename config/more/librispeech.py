"""A Conformer-CTC system on all of LibriSpeech, for a cluster. It is tested on a miniature; the full run is not made.

SIS_LIBRISPEECH_DIR is the folder that holds train-clean-100/ and the other parts; without it, 60 GB are downloaded.
SIS_LIBRISPEECH_LM may name an ARPA file, such as 3-gram.pruned.1e-7.arpa.gz from https://www.openslr.org/11.
"""

import os

from sisyphus import gs, tk

from dimflow.recipe.librispeech import conformer_experiment, librispeech


def py() -> None:
    conformer_experiment("librispeech", librispeech(_setting("LIBRISPEECH_DIR")), lm=_setting("LIBRISPEECH_LM"))


def _setting(name: str) -> tk.Path | None:
    path = getattr(gs, name, None)
    return tk.Path(os.path.realpath(os.path.expanduser(str(path)))) if path else None
