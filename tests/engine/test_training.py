import numpy as np
import pytest
import tensorflow as tf

from dimflow.common.errors import InputError
from dimflow.engine.checkpoint import load_checkpoint, save_checkpoint
from dimflow.engine.data.hdf import HDFDataset, StreamFormat, write_hdf
from dimflow.engine.errors import CheckError
from dimflow.engine.model import Model
from dimflow.engine.recognition import greedy_ctc_recognition
from dimflow.engine.training.history import read_history
from dimflow.engine.training.trainer import Trainer


def toy_sequences(count):
    """Each label shows as two frames of its one-hot code, then a silent one."""
    rng = np.random.default_rng(0)
    for number in range(count):
        labels = rng.integers(3, size=rng.integers(1, 5)).astype(np.int32)
        frames = np.eye(4, dtype=np.float32)[[each for label in labels for each in (label, label, 3)]]
        yield f"seq{number}", {"data": frames, "classes": labels}


def toy_config(folder, sequences=None, **changes):
    folder.mkdir(exist_ok=True)
    write_hdf(
        folder / "toy.hdf",
        {"data": StreamFormat(4), "classes": StreamFormat(3, sparse=True)},
        sequences or toy_sequences(21),
    )
    dataset = {"class": "HDFDataset", "files": [folder / "toy.hdf"], "seq_ordering": "random"}
    return {
        "extern_data": {"data": {"dim": 4}, "classes": {"dim": 3, "sparse": True}},
        "network": {
            "hidden": {"class": "linear", "n_out": 16, "activation": "tanh"},
            "output": {"class": "softmax", "from": "hidden", "dropout": 0.1, "loss": "ctc"},
        },
        "train": dataset,
        "dev": dataset,
        "num_epochs": 6,
        "max_seqs": 4,
        "learning_rate": 0.05,
        "model": str(folder / "model"),
        "learning_rate_file": str(folder / "rates"),
        **changes,
    }


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    trainer = Trainer(config := toy_config(tmp_path_factory.mktemp("trained")))
    trainer.train()
    return trainer, config


def test_the_trained_model_recognises_its_data(trained):
    _, config = trained
    dataset = HDFDataset(files=config["train"]["files"])
    results = greedy_ctc_recognition(Model.from_config(config), config["model"] + ".006", dataset, num_labels=3)
    assert dict(results) == {tag: arrays["classes"].tolist() for tag, arrays in toy_sequences(21)}


def test_one_trace_serves_all_lengths_and_a_smaller_last_batch(trained):
    steps = trained[0].steps
    assert int(steps.global_step) == 6 * 6  # 21 sequences make five batches of four and one of one.
    assert steps.train.experimental_get_tracing_count() == 1


def test_checkpoints_use_returnns_names(trained):
    names = dict(tf.train.list_variables(trained[1]["model"] + ".006"))
    assert {name: shape for name, shape in names.items() if not name.startswith("_dimflow/")} == {
        "global_step": [],
        "hidden/W": [4, 16],
        "hidden/b": [16],
        "output/W": [16, 4],
        "output/b": [4],
    }


def test_a_resumed_training_ends_with_the_same_bits(trained, tmp_path):
    Trainer(toy_config(tmp_path, num_epochs=2)).train()
    resumed = Trainer(config := toy_config(tmp_path))
    resumed.train()
    for name, variable in trained[0].model.variables.items():
        np.testing.assert_array_equal(resumed.model.variables[name], variable)
    assert read_history(config["learning_rate_file"]) == read_history(trained[1]["learning_rate_file"])


@pytest.mark.parametrize(
    ("frames", "labels", "cause"),
    [(2, [0, 1, 2], "more labels than frames"), (5, [7], "outside the vocabulary")],
)
def test_a_bad_sequence_is_named(tmp_path, frames, labels, cause):
    bad = "odd one", {"data": np.zeros((frames, 4), np.float32), "classes": np.array(labels, np.int32)}
    with pytest.raises(CheckError, match=rf'toy\.hdf: sequence "odd one": layer "output".*{cause}'):
        Trainer(toy_config(tmp_path, [*toy_sequences(3), bad])).train()


def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path):
    save_checkpoint(tmp_path / "model", {"a": tf.ones([2]), "b": tf.ones([3])})
    variables = {name: tf.Variable(tf.zeros([2])) for name in "abc"}
    with pytest.raises(InputError, match=r'(?s)"c" is missing.*"b" has the shape \[3\], but the network needs \[2\]'):
        load_checkpoint(tmp_path / "model", variables)
    assert not variables["a"].numpy().any()
