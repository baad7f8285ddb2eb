"""Searches and sequence losses against enumerating every possibility."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from dimflow.engine import FeatureDim, SpatialDim, batch_dim, loops, ops
from dimflow.engine.loops.beam import EMPTY
from dimflow.engine.tensor import Tensor
from support.networks import Runner, layer, linear
from support.tensors import TIME, batched, gradients, random_sequences, run, unbatched

FEATURE, CLASSES, LABEL_TIME = FeatureDim("feature", 3), FeatureDim("classes", 3), SpatialDim("label_time")


def label_batch(rows, vocabulary=CLASSES):
    return batched([np.array(row, np.int32) for row in rows], time=LABEL_TIME, sparse_dim=vocabulary)


def n_best(labels, scores):
    """For each sequence, the labels and the score of each hypothesis."""
    [beam], [time] = scores.other_dims(batch_dim), labels.inner_dims
    lengths = ops.full(scores.axes([batch_dim, beam]), labels.lengths[time], tf.int32).raw.numpy()
    rows = zip(
        labels.arranged([batch_dim, beam, time]).numpy(),
        lengths,
        scores.arranged([batch_dim, beam]).numpy(),
        strict=True,
    )
    return [
        [(tuple(row[:length]), score) for row, length, score in zip(*each, strict=True) if score > EMPTY / 2]
        for each in rows
    ]


def assert_same_hypotheses(found, expected):
    assert [labels for labels, _ in found] == [labels for labels, _ in expected]
    np.testing.assert_allclose([score for _, score in found], [score for _, score in expected], atol=1e-4)


def decoder(beam_size, **options):
    """An attention decoder, with a language model that search adds to it."""
    body = {
        "state": layer("rnn_cell", "prev:output", unit="lstm", n_out=3),
        "mix": layer("combine", ["base:data", "state"], kind="mul"),
        "energy": linear(1, "mix"),
        "weights": layer("softmax_over_spatial", "energy"),
        "context": {"class": "generic_attention", "weights": "weights", "base": "base:data"},
        "acoustic": layer("softmax", ["state", "context"], target="classes"),
        "lm": layer(
            "subnetwork",
            "prev:output",
            subnetwork={
                "history": layer("self_attention", n_out=4, num_heads=2, total_key_dim=4, attention_left_only=True),
                "output": layer("softmax", "history", target="classes"),
            },
        ),
        "fused": layer("eval", ["acoustic", "lm"], eval="safe_log(source(0)) + 0.5 * safe_log(source(1))"),
        "output": layer("choice", "fused", target="classes", input_type="log_prob", beam_size=beam_size, **options),
        "end": layer("compare", "output", value=0),
    }
    return {"output": layer("rec", [], unit=body, max_seq_len="max_len_from('base:data')")}


def search(network, sequences, mode="eager"):
    data = batched(sequences, FEATURE)
    runner = Runner(network, {"data": data, "classes": label_batch([[]])})

    def step(data):
        result = runner({"data": data}, search=True)
        return result.output, result.scores

    return n_best(*run(mode, step, data))


def forced_scores(sequence, candidates, network=None):
    network = network or decoder(1)
    inputs = {"data": batched([sequence] * len(candidates), FEATURE), "classes": label_batch(candidates)}
    runner = Runner(network, inputs)
    runner.network = type(runner.network)(network, runner.extern_data, output="output/fused")
    return [
        each[range(len(labels)), list(labels)].sum()
        for each, labels in zip(unbatched(runner(inputs).output), candidates, strict=True)
    ]


@pytest.mark.parametrize("normalize", [False, True])
def test_a_wide_beam_equals_exhaustive_search(normalize):
    [sequence] = random_sequences([3], 3)
    ended = [(*labels, 0) for length in range(3) for labels in itertools.product((1, 2), repeat=length)]
    candidates = ended + list(itertools.product((1, 2), repeat=3))
    expected = [
        (labels[: -1 if labels[-1] == 0 else None], score * (3 / 4 / len(labels) if normalize else 1))
        for labels, score in zip(candidates, forced_scores(sequence, candidates), strict=True)
    ]
    [found] = search(decoder(20, length_normalization=normalize), [sequence])
    assert_same_hypotheses(found, sorted(expected, key=lambda each: -each[1]))


def test_a_normalized_score_is_the_mean_log_probability():
    [sequence] = random_sequences([30], 3)
    network = decoder(3)
    network["output"]["unit"]["fused"]["eval"] += " + [4.0, 0.0, 0.0]"  # so that all end before the limit
    [found] = search(network, [sequence])
    with_end = [(*labels, 0) for labels, _ in found]
    lengths = np.array(list(map(len, with_end)))
    assert lengths.min() < lengths.max() < 30
    means = forced_scores(sequence, with_end, network) / lengths
    np.testing.assert_allclose([score for _, score in found], means, rtol=1e-4)


def test_hypotheses_do_not_depend_on_the_batch_and_an_empty_input_has_an_empty_one():
    sequences = random_sequences([7, 2, 0, 4], 3)
    together = search(decoder(3), sequences, "graph")
    for sequence, found in zip(sequences, together, strict=True):
        assert_same_hypotheses(found, search(decoder(3), [sequence])[0])
    assert together[2] == [((), 0)]


def test_custom_scores_can_restate_the_default():
    def combine(layer, scores_in, scores_base, **others):
        other = layer.explicit_search_sources[0].output.get_placeholder_as_batch_major()
        return scores_base + tf.where(others["end_flags"][..., None], scores_in, tf.reshape(other, tf.shape(scores_in)))

    sequences = random_sequences([4, 2], 3)
    custom = search(decoder(3, custom_score_combine=combine, explicit_search_sources=["fused"]), sequences)
    for found, expected in zip(custom, search(decoder(3), sequences), strict=True):
        assert_same_hypotheses(found, expected)


def test_expected_loss_weighs_the_errors_of_a_search_that_includes_the_target():
    targets, searching = [[2, 2, 1, 0], [1, 0]], decoder(3, cheating="exclusive")["output"] | {"cheating": True}
    options = {
        "loss": {"class": "edit_distance"},
        "loss_kind": "error",
        "subtract_average_loss": False,
        "divide_beam_size": False,
    }
    network = {
        "extra.search:decoder": searching | {"include_eos": True},
        "output": layer("copy", "extra.search:decoder", loss="expected_loss", loss_opts=options),
    }
    inputs = {"data": batched(random_sequences([4, 3], 3), FEATURE), "classes": label_batch(targets)}
    runner = Runner(network, inputs)
    result, expected = runner(inputs, with_losses=True), 0
    for hypotheses, target in zip(n_best(result.output, result.scores), targets, strict=True):
        assert [labels for labels, _ in hypotheses].count(tuple(target)) == 1
        weights = np.exp([score for _, score in hypotheses])
        expected += np.dot(weights / weights.sum(), [edit_distance(labels, target) for labels, _ in hypotheses])
    assert float(result.losses["output"].total) == pytest.approx(expected, rel=1e-4)
    assert runner.with_gradients(inputs, with_losses=True)[1]["decoder/rec/state/rec/W_re"].numpy().any()


def edit_distance(first, second):
    if not first or not second:
        return len(first) + len(second)
    ways = edit_distance(first[1:], second) + 1, edit_distance(first, second[1:]) + 1
    return min(*ways, edit_distance(first[1:], second[1:]) + (first[0] != second[0]))


def test_search_over_a_callback_follows_its_state():
    """The best sequence is 1 2 2: each step prefers the label for the sum of those before."""
    table = Tensor(
        tf.math.log([[0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.3] * 3, [0.1, 0.1, 0.8], [0.3] * 3, [0.8, 0.1, 0.1]]),
        (SpatialDim("sum", 6), CLASSES),
    )

    def next_log_probs(step, label):
        total = step.keep(step.previous(lambda: ops.scalar(0)) + label)
        return ops.gather(table, table.dims[0], total, fill=-9)

    found = loops.beam_search(
        next_log_probs, classes=CLASSES, beam_size=4, max_length=Tensor(tf.constant([9]), (batch_dim,))
    )
    assert n_best(found.labels, found.scores)[0][0][0] == (1, 2, 2)


def log_softmax(x):
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def transducer_score(log_probs, labels):
    """`log_probs` is [time, labels + 1, classes]. Each alignment says after how many frames each label comes."""
    total = 0.0
    for times in itertools.combinations_with_replacement(range(len(log_probs)), len(labels)):
        blanks = sum(log_probs[t, sum(time <= t for time in times), -1] for t in range(len(log_probs)))
        total += np.exp(
            blanks + sum(log_probs[t, u, label] for u, (t, label) in enumerate(zip(times, labels, strict=True)))
        )
    return np.log(total)


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_the_transducer_loss_is_the_sum_over_alignments(mode):
    targets, lengths = [[0, 1, 1], [1, 0], [], []], [4, 1, 3, 0]
    labels, sequences = label_batch(targets, CLASSES - 1), random_sequences(lengths, 4, 3)
    prefixes = labels.axis(LABEL_TIME).resized(lambda size: size + 1)
    x = batched(sequences, SpatialDim("all", 4), CLASSES)
    logits = x.with_axes(x.raw, [batch_dim, TIME, prefixes, CLASSES])

    def step(logits, labels):
        def loss(logits):
            return ops.transducer_loss(logits, labels, time=TIME, classes=CLASSES, label_time=LABEL_TIME)

        return loss(logits), gradients(loss, logits)[0]

    losses, gradient = run(mode, step, logits, labels)
    expected = np.array(
        [
            -transducer_score(log_softmax(np.float64(each)), wanted)
            for each, wanted in zip(sequences, targets, strict=True)
        ]
    )
    np.testing.assert_allclose(losses.raw, expected, atol=1e-5)
    direction = np.random.default_rng(0).normal(size=sequences[0].shape)
    ahead, behind = (
        transducer_score(log_softmax(sequences[0] + step * direction), targets[0]) ** 2 for step in (1e-5, -1e-5)
    )
    assert np.sum(gradient[0] * direction) == pytest.approx((ahead - behind) / 2e-5, rel=1e-3)
    assert np.isfinite(gradient).all()


def test_a_wide_transducer_beam_sums_all_alignments_whatever_the_batch():
    sequences, [table] = random_sequences([2, 0, 3], 3), random_sequences([3], 3, seed=1)

    def predict(step, label):
        """The sum of a vector for each label so far."""
        vector = ops.embed(label, tf.constant(table), out_dim=CLASSES)
        return step.keep(step.previous(lambda: ops.scalar(0.0)) + vector)

    def step(x):
        found = loops.transducer_search(predict, Tensor.__add__, x, time=TIME, classes=CLASSES, beam_size=60)
        return found.labels, found.scores

    for sequence, found in zip(sequences, n_best(*run("graph", step, batched(sequences, CLASSES))), strict=True):
        candidates = [
            labels for count in range(len(sequence) + 1) for labels in itertools.product((0, 1), repeat=count)
        ]
        expected = [
            (labels, transducer_score(log_softmax(sequence[:, None] + table[[2, *labels]].cumsum(0)), labels))
            for labels in candidates
        ]
        assert_same_hypotheses(found, sorted(expected, key=lambda each: -each[1]))


@pytest.mark.parametrize("merge", [True, False], ids=["ctc", "rna"])
def test_forced_alignment_finds_the_best_path(merge):
    targets, sequences = (
        [[0, 0], [1, 0, 1], [], [1], []],
        [log_softmax(each) for each in random_sequences([5, 3, 2, 4, 0], 3)],
    )
    paths, scores = ops.ctc_forced_alignment(
        batched(sequences, CLASSES),
        label_batch(targets, CLASSES - 1),
        time=TIME,
        classes=CLASSES,
        label_time=LABEL_TIME,
        merge_repeats=merge,
    )
    for sequence, target, path, score in zip(sequences, targets, unbatched(paths), scores.raw, strict=True):
        fitting = {
            each: sequence[range(len(each)), list(each)].sum()
            for each in itertools.product(range(3), repeat=len(sequence))
            if [label for label in ((key for key, _ in itertools.groupby(each)) if merge else each) if label != 2]
            == target
        }
        assert tuple(path) == max(fitting, key=fitting.get)
        assert float(score) == pytest.approx(max(fitting.values()), abs=1e-5)
