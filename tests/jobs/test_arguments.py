import os
from pathlib import Path

import pytest

import dimflow.jobs  # noqa: F401
from dimflow.common.errors import ConfigError
from dimflow.jobs.corpus import ImportCorpusJob, MergeCorporaJob, ShardCorpusJob
from dimflow.jobs.lm import TrainNgramJob
from dimflow.jobs.training import TrainJob

from sisyphus import tk  # isort: skip

TEXT = tk.Path("/data/text")


@pytest.mark.parametrize(
    ("job", "arguments", "message"),
    [
        (ImportCorpusJob, {"path": "a.csv"}, r"ImportCorpusJob: path .* write tk.Path\('a.csv'\)"),
        (ImportCorpusJob, {"path": TEXT, "audio_root": Path("wav")}, r"audio_root .* tk.Path\('wav'\)"),
        (TrainJob, {"config": "returnn.config", "num_epochs": 1}, r"config .* tk.Path\('returnn.config'\)"),
        (TrainNgramJob, {"texts": [TEXT, "b"], "order": 2}, r"texts\[1\] .* tk.Path\('b'\)"),
        (TrainNgramJob, {"texts": TEXT, "order": 2}, "texts takes several paths"),
        (MergeCorporaJob, {"corpora": {"a": "a.jsonl"}}, r"corpora\['a'\] .* tk.Path"),
        (ShardCorpusJob, {"corpus": ImportCorpusJob(path=TEXT), "shards": 2}, "corpus .* outputs: out_corpus$"),
    ],
)
def test_what_is_no_path_is_refused_when_the_graph_is_built(job, arguments, message):
    with pytest.raises(ConfigError, match=message):
        job(**arguments)


def test_a_checkpoint_can_stand_for_its_file_in_a_config():
    first = TrainJob(config={}, num_epochs=2)
    second = TrainJob(config={"import_model_train_epoch1": first.out_checkpoints[2]}, num_epochs=1)
    assert os.fspath(second.config["import_model_train_epoch1"]) == f"{first.out_model_dir.get_path()}/epoch.002"
