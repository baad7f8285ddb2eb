"""Failures that broke real work in RETURNN or TensorFlow."""

import collections
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from dimflow.common.errors import ConfigError
from dimflow.engine import Dim, FeatureDim, SpatialDim, batch_dim, ops
from dimflow.engine.data.bucketing import bucket_by_length
from dimflow.engine.errors import CheckError, DimMismatchError
from dimflow.engine.model import Model
from dimflow.engine.tensor import Tensor
from support import reference
from support.networks import Runner, assert_gradients, layer
from support.tensors import MODES, TIME, assert_sequences, batched, gradients, random_sequences, run, unbatched

FEATURE = FeatureDim("feature", 5)


def front_end(**merge_options):
    conv = {"class": "conv", "filter_size": (3, 3), "padding": "same", "n_out": 32}
    return {
        "extern_data": {"data": {"dim": 40}},
        "network": {
            "image": {"class": "split_dims", "axis": "F", "dims": (-1, 1)},
            "conv1": {**conv, "from": "image", "strides": (1, 2)},
            "conv2": {**conv, "from": "conv1"},
            "pool": {"class": "pool", "from": "conv2", "mode": "max", "pool_size": (1, 2)},
            "merged": {"class": "merge_dims", "from": "pool", "axes": "static", **merge_options},
            "output": {"class": "linear", "from": "merged", "n_out": 3, "in_dim": merge_options["out_dim"]},
        },
    }


def test_merge_dims_defines_its_own_output_dim():
    bands, channels, out = SpatialDim("bands", 10), FeatureDim("channels", 32), FeatureDim("out", 3)
    sequences = random_sequences([4, 2], 10, 32)
    x, dim = ops.merge_dims(batched(sequences, bands, channels), [bands, channels])
    assert dim.size == 320
    result = ops.linear(x, tf.ones([320, 3]), in_dim=dim, out_dim=out)
    assert_sequences(unbatched(result), [each.reshape(-1, 320) @ np.ones((320, 3)) for each in sequences], 1e-4)


def test_merge_dims_gives_an_out_dim_without_a_size_its_size():
    blueprint = Model.from_config(front_end(out_dim=FeatureDim("flat", None))).trace(with_losses=False)
    assert blueprint.parameters["output/W"].shape == (320, 3)


def test_a_wrong_declared_size_names_both_numbers():
    with pytest.raises(DimMismatchError, match=r'layer "merged".* size 300, but .* size 320'):
        Model.from_config(front_end(out_dim=FeatureDim("flat", 300))).trace(with_losses=False)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("time_first", [True, False])
def test_merging_time_with_a_static_dim_compacts_the_content(mode, time_first):
    sequences = random_sequences([3, 0, 1], 5)
    dims = [TIME, FEATURE] if time_first else [FEATURE, TIME]
    result = run(mode, lambda x: ops.merge_dims(x, dims)[0], batched(sequences, FEATURE))
    assert_sequences(unbatched(result), [(each if time_first else each.T).ravel() for each in sequences])


SEQUENCES = [[1, 2, 3], [3, 4, 5, 6, 7], [1, 2], [8, 9, 0, 2, 3]]
Example = collections.namedtuple("Example", "features label")


def elements(pack):
    rows = tf.data.Dataset.from_tensor_slices((tf.ragged.constant(SEQUENCES), tf.range(4)))
    return rows.map(tf.autograph.experimental.do_not_convert(pack))


@pytest.mark.parametrize(
    ("pack", "length", "unpack"),
    [
        (lambda x, n: ({"x": x}, n), lambda features, label: tf.size(features["x"]), lambda b: (b[0]["x"], b[1])),
        (lambda x, n: {"a": (x, {"n": n})}, lambda e: tf.size(e["a"][0]), lambda b: (b["a"][0], b["a"][1]["n"])),
        (lambda x, n: Example({"x": x}, n), lambda e: tf.size(e.features["x"]), lambda b: (b.features["x"], b.label)),
    ],
    ids=["tuple", "dict", "named tuple"],
)
def test_bucketing_keeps_the_nesting_and_the_lengths(pack, length, unpack):
    batches = [unpack(batch) for batch in bucket_by_length(elements(pack), length, [0, 8], [2, 2, 2])]
    assert [[each.tolist() for each in unbatched(x)] for x, _ in batches] == [SEQUENCES[:2], SEQUENCES[2:]]
    assert [labels.raw.numpy().tolist() for _, labels in batches] == [[0, 1], [2, 3]]


def test_a_length_function_of_the_wrong_arity_is_shown_the_signature():
    with pytest.raises(ConfigError, match=r"passed unpacked: write length\(part1, part2\)"):
        bucket_by_length(elements(lambda x, n: ({"x": x}, n)), lambda element: 0, [0, 8], [2, 2, 2])


def test_labels_equal_to_the_padding_value_keep_their_length():
    rows = tf.data.Dataset.from_tensor_slices(tf.ragged.constant([[0, 0, 0], [0]])).map(tf.identity)
    [batch] = bucket_by_length(rows, tf.size, [9], [2, 2])
    assert [each.tolist() for each in unbatched(batch)] == [[0, 0, 0], [0]]


def test_long_audio_and_short_labels_are_each_padded_to_their_own_size():
    pairs = elements(lambda x, n: {"audio": tf.repeat(x, 100), "labels": x[:2]})
    batch = next(iter(bucket_by_length(pairs, lambda pair: tf.size(pair["audio"]), [1000], [2, 2])))
    assert (batch["audio"].raw.shape, batch["labels"].raw.shape) == ((2, 500), (2, 2))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("op", ["conv", "max", "avg", "window"])
@pytest.mark.parametrize(("lengths", "size"), [([1], 2), ([1], 3), ([0], 2), ([1, 4], 3)])
def test_a_window_longer_than_the_sequence_gives_an_empty_output(mode, op, lengths, size):
    weight, bias, windows = tf.ones([size, 5, 7]), tf.ones([7]), [ops.Window(TIME, size)]

    def slide(x):
        if op == "conv":
            return ops.conv(x, weight, bias, windows=windows, in_dim=FEATURE, out_dim=Dim("out", 7))[0]
        if op == "window":
            return ops.reduce(ops.unfold(x, TIME, taps := Dim("taps", size))[0], "sum", [taps])
        return ops.pool(x, op, windows=windows, feature=FEATURE)[0]

    x = batched(random_sequences(lengths, 5), FEATURE)
    result, (by_input, by_weight) = run(mode, lambda x: (slide(x), gradients(slide, x, weight)), x)
    expected = [max(length - size + 1, 0) for length in lengths]
    assert result.raw.shape == (len(lengths), max(expected), 7 if op == "conv" else 5)
    assert [len(each) for each in unbatched(result)] == expected
    assert np.isfinite(by_input).all() and np.isfinite(by_weight).all()
    assert not by_input[0].numpy().any()


@pytest.mark.parametrize("one_dnn", ["0", "1"])
def test_empty_outputs_are_right_with_either_set_of_cpu_kernels(one_dnn):
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "gives_an_empty_output and eager"]
    result = subprocess.run(
        command, env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": one_dnn}, capture_output=True, text=True
    )
    assert result.returncode == 0 and "16 passed" in result.stdout, result.stdout


@pytest.mark.parametrize("start_dims", ["BT", "TB"])
def test_slice_nd_takes_a_start_for_each_step(start_dims):
    steps, sequences, starts = Dim("steps", 3), random_sequences([6, 3], 5), tf.constant([[0, 2, 4], [1, -1, 2]])
    x, start = batched(sequences, FEATURE), Tensor(starts, (batch_dim, steps))
    if start_dims == "TB":
        start = Tensor(tf.transpose(starts), (steps, batch_dim))
    together, window = ops.slice_nd(x, TIME, start, 4)
    one_by_one = [ops.slice_nd(x, TIME, Tensor(starts[:, step], (batch_dim,)), 4)[0].raw for step in range(3)]
    np.testing.assert_array_equal(together.arranged([steps, batch_dim, window, FEATURE]), one_by_one)


def network_output(network, sequences, **config):
    inputs = {"data": batched(sequences, FEATURE, extra=1)}
    return Runner(network, inputs, **config).with_gradients(inputs)


@pytest.mark.parametrize("op", ["conv", "pool", "stft"])
def test_strided_windows_follow_each_sequences_own_length(op):
    sequences = random_sequences([4, 9], 5)
    if op == "stft":
        network = {
            "one": layer("reduce", mode="sum", axis="F"),
            "spectrum": layer("stft", "one", frame_size=4, frame_shift=2),
            "output": layer("activation", "spectrum", activation="abs"),
        }
        expected = [abs(np.fft.rfft(reference.windows(each.sum(1), 4, 2) * [0, 0.5, 1, 0.5])) for each in sequences]
    elif op == "pool":
        network = {"output": layer("pool", mode="avg", pool_size=(3,), strides=2, padding="same")}
        expected = [reference.pool(each, "avg", 3, stride=2, padding="same") for each in sequences]
    else:
        [weight] = random_sequences([3], 5, 2)
        network = {
            "weight": {"class": "constant", "value": weight},
            "output": layer("conv", n_out=2, filter_size=(3,), strides=2, padding="same", filter="weight"),
        }
        expected = [reference.conv(each, weight, stride=2, padding="same") for each in sequences]
    assert_sequences(unbatched(network_output(network, sequences)[0]), expected)


@pytest.mark.parametrize(
    "sliding",
    [
        layer("conv", n_out=2, filter_size=(3,), padding="same"),
        layer("pool", mode="max", pool_size=(3,), padding="same"),
        layer("window", window_size=3),
    ],
    ids=lambda each: each["class"],
)
def test_nan_in_the_padding_reaches_neither_frames_nor_gradients(sliding):
    sequences = random_sequences([5, 2], 5)
    output, found = network_output({"output": sliding}, sequences)
    clean = {"data": batched(sequences, FEATURE, padding=0, extra=1)}
    expected, wanted = Runner({"output": sliding}, clean).with_gradients(clean)
    assert_sequences(unbatched(output), unbatched(expected))
    assert_gradients(found, wanted)


def test_normalising_and_multiplying_over_time_do_not_count_the_padding():
    sequences = random_sequences([6, 3], 5)
    x = batched(sequences, FEATURE)
    assert_sequences(
        unbatched(ops.standardize(x, *ops.moments(x, [TIME]), 0)), [(s - s.mean(0)) / s.std(0) for s in sequences]
    )
    assert_sequences(unbatched(ops.dot(x, x, [TIME])), [(each * each).sum(0) for each in sequences])


def test_reducing_time_without_a_batch_axis_gains_one():
    positions = batched(random_sequences([4, 2, 0], 5), FEATURE).axis(TIME).positions()
    total = ops.reduce(positions, "sum", [TIME])
    assert (positions.dims, total.dims, total.raw.numpy().tolist()) == ((TIME,), (batch_dim,), [6, 1, 0])


def test_merging_a_slice_of_varying_size_compacts_it_for_a_mean():
    sequences, sizes = random_sequences([3, 2], 5), [np.array(each, np.int32) for each in ([2, 0, 1], [1, 1])]
    x = batched(sequences, FEATURE)
    cut, window = ops.slice_nd(x, TIME, x.axis(TIME).positions(), batched(sizes))
    merged, dim = ops.merge_dims(cut, [TIME, window])
    assert_sequences(unbatched(merged), sequences)
    assert_sequences(unbatched(ops.reduce(merged, "mean", [dim])), [each.mean(0) for each in sequences])


def test_merging_two_dynamic_dims_compacts_them_for_a_sum():
    first, second, other = random_sequences([2, 3]), random_sequences([3, 1], seed=1), SpatialDim("other")
    merged, dim = ops.merge_dims(batched(first) * batched(second, time=other), [TIME, other])
    products = [np.outer(*pair).ravel() for pair in zip(first, second, strict=True)]
    assert_sequences(unbatched(merged), products)
    assert_sequences(unbatched(ops.reduce(merged, "sum", [dim])), [each.sum() for each in products])


def test_left_padding_moves_each_sequence_by_its_own_amount():
    sequences, amounts = random_sequences([2, 4], 5), [3, 0]
    padded, _ = ops.pad(batched(sequences, FEATURE), TIME, left=Tensor(tf.constant(amounts), (batch_dim,)))
    assert_sequences(
        unbatched(padded), [np.pad(each, [(n, 0), (0, 0)]) for each, n in zip(sequences, amounts, strict=True)]
    )


@pytest.mark.parametrize("mode", MODES)
def test_two_axes_declared_the_same_with_other_lengths_are_an_error_naming_both(mode):
    inputs = {
        "data": batched(random_sequences([3, 2], 5), FEATURE),
        "other": batched(random_sequences([3, 4], 5), FEATURE, time=SpatialDim("steps")),
    }
    network = {
        "same": layer("reinterpret_data", "data:other", set_dim_tags={"T": TIME}),
        "output": layer("combine", ["data", "same"], kind="add"),
    }
    runner = Runner(network, inputs)
    with pytest.raises(
        CheckError, match=r'sequence 1 .*layer "same".* steps and time are declared the same, but their lengths differ'
    ):
        run(mode, lambda data, other: runner({"data": data, "other": other}).output, *inputs.values())
