import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimflow.common.errors import InputError
from dimflow.engine.data.batching import order_sequences, plan_batches
from dimflow.engine.data.hdf import HDFDataset, StreamFormat, write_hdf
from dimflow.engine.data.pipeline import check_dataset, read_batches
from dimflow.engine.extern_data import ExternData
from support.tensors import random_sequences

FORMATS = {"data": StreamFormat(3), "classes": StreamFormat(5, sparse=True)}
EXTERN_DATA = ExternData({"data": {"dim": 3}, "classes": {"dim": 5, "sparse": True}})
KEYS = list(FORMATS)


def write(path, lengths):
    sequences = [
        (f"größe {path.stem} {number}", {"data": frames, "classes": np.arange(len(frames) // 2, dtype=np.int32) % 5})
        for number, frames in enumerate(random_sequences(lengths, 3))
    ]
    write_hdf(path, FORMATS, sequences)
    return sequences


def test_several_files_read_back_as_written(tmp_path):
    written = write(tmp_path / "a.hdf", [4, 0, 7]) + write(tmp_path / "b.hdf", [2])
    dataset = HDFDataset(files=[tmp_path / "a.hdf", tmp_path / "b.hdf"])
    np.testing.assert_equal([(tag, dataset.read(index, KEYS)) for index, tag in enumerate(dataset.tags)], written)


def test_the_file_has_returnns_layout(tmp_path):
    write(tmp_path / "a.hdf", [4, 7])
    with h5py.File(tmp_path / "a.hdf") as file:
        assert (file["inputs"].shape, file["targets/data/classes"].shape) == ((11, 3), (5,))
        assert file["seqLengths"][:].tolist() == [[4, 2], [7, 3]]
        assert (file.attrs["inputPattSize"], file["targets/size"].attrs["classes"].tolist()) == (3, [5, 1])


def test_a_truncated_file_is_named(tmp_path):
    write(path := tmp_path / "cut.hdf", [400])
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match=r"cut\.hdf: not a readable HDF dataset"):
        HDFDataset(files=[path])


def test_a_wrong_feature_size_is_named(tmp_path):
    write(tmp_path / "a.hdf", [4])
    with pytest.raises(InputError, match=r'a\.hdf: "data" has the shape \[None, 3\], but .*feature\(4\)'):
        check_dataset(HDFDataset(files=[tmp_path / "a.hdf"]), ExternData({"data": {"dim": 4}}), ["data"])


@given(
    st.lists(st.integers(0, 50), max_size=40),
    st.sampled_from(["default", "reverse", "random", "sorted", "sorted_reverse", "laplace:3", "sort_bin_shuffle:.4"]),
)
def test_an_ordering_has_each_sequence_once(lengths, ordering):
    order = order_sequences(np.array(lengths, np.int64), ordering, np.random.default_rng(0))
    assert sorted(order) == list(range(len(lengths)))


def test_batches_keep_to_the_budget_and_pad_each_key_to_its_own_size(tmp_path):
    written = write(tmp_path / "a.hdf", [9, 2, 30, 8, 3, 2, 2])
    dataset = HDFDataset(files=[tmp_path / "a.hdf"], seq_ordering="sorted")
    plan = plan_batches(dataset, KEYS, batch_size=20, max_seqs=3)
    assert [batch.tolist() for batch in plan] == [[1, 5, 6], [4, 3], [0], [2]]
    _, batch = list(read_batches(dataset, EXTERN_DATA, KEYS, plan))[1]
    assert (batch["data"].shape, batch["classes"].shape) == ((2, 8, 3), (2, 4))
    assert batch["size:data:0"].numpy().tolist() == [3, 8]
    np.testing.assert_array_equal(batch["data"][0, :3], written[4][1]["data"])
