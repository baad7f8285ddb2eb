"""Connectionist temporal classification. As in RETURNN, the blank is the last class."""

import dataclasses

import tensorflow as tf

from dimflow.engine.dims import Dim, batch_dim
from dimflow.engine.errors import DimMismatchError
from dimflow.engine.ops.indexing import check_labels, gather
from dimflow.engine.ops.reshaping import compaction
from dimflow.engine.tensor import Tensor, forbid


def ctc_loss(logits: Tensor, labels: Tensor, *, time: Dim, classes: Dim, label_time: Dim) -> Tensor:
    """The negative log probability of each sequence's labels, of shape [batch]."""
    vocabulary = check_labels(labels)
    if classes.static_size != vocabulary.static_size + 1:
        raise DimMismatchError(f"CTC needs one class more than the labels {vocabulary} for the blank, not {classes}")
    if logits.other_dims(time, classes) != (batch_dim,) or labels.other_dims(label_time) != (batch_dim,):
        raise DimMismatchError(
            f"CTC needs scores [batch, time, classes] and labels [batch, time], not {logits}, {labels}"
        )

    frames = _sizes_by_sequence(logits, time)
    ids = tf.clip_by_value(tf.cast(labels.arranged([batch_dim, label_time]), tf.int32), 0, vocabulary.static_size - 1)
    real = tf.sequence_mask(_sizes_by_sequence(labels, label_time), labels.extent(label_time))
    repeats = real[:, 1:] & (ids[:, 1:] == ids[:, :-1])
    impossible = (
        tf.math.count_nonzero(real, 1, dtype=tf.int32) + tf.math.count_nonzero(repeats, 1, dtype=tf.int32) > frames
    )
    forbid(
        Tensor(impossible, (batch_dim,)),
        f"CTC has more labels than frames along {time} (a repeat takes two); subsample less or use larger units",
    )

    # The kernel refuses a sequence without labels and a batch without frames, so both get a dummy.
    scores = tf.cast(logits.with_finite_padding().arranged([time, batch_dim, classes]), tf.float32)
    silent = ~tf.reduce_any(real, axis=1)
    places = tf.where(tf.concat([silent[:, None], real], axis=1))
    loss, _ = tf.raw_ops.CTCLoss(
        inputs=tf.pad(scores, [[0, 1], [0, 0], [0, 0]]),
        labels_indices=tf.stack([places[:, 0], tf.maximum(places[:, 1] - 1, 0)], axis=1),
        labels_values=tf.gather_nd(tf.pad(ids, [[0, 0], [1, 0]]), places),
        sequence_length=tf.where(silent | impossible, 0, frames),
        ignore_longer_outputs_than_inputs=True,
    )
    return Tensor(loss + _all_blank_loss(scores, frames, silent), (batch_dim,))


def _all_blank_loss(scores: tf.Tensor, frames: tf.Tensor, silent: tf.Tensor) -> tf.Tensor:
    """The loss of the `silent` sequences, and 0 for the others."""
    rows = tf.where(silent)[:, 0]
    blanks = tf.nn.log_softmax(tf.gather(scores, rows, axis=1))[:, :, -1]
    real = tf.range(tf.shape(scores)[0])[:, None] < tf.gather(frames, rows)
    return tf.math.unsorted_segment_sum(-tf.reduce_sum(tf.where(real, blanks, 0), axis=0), rows, tf.size(frames))


def _sizes_by_sequence(x: Tensor, dim: Dim) -> tf.Tensor:
    return tf.broadcast_to(x.axis(dim).sizes().arranged([batch_dim]), [x.extent(batch_dim)])


def ctc_greedy_search(scores: Tensor, *, time: Dim, classes: Dim, blank_penalty: float = 0.0) -> tuple[Tensor, Dim]:
    """Take the best class of each frame, merge repeats and drop blanks. `scores` are logits or log probabilities."""
    blank, others = classes.static_size - 1, scores.other_dims(time, classes)
    raw = scores.arranged([*others, time, classes]) - tf.one_hot(blank, blank + 1, dtype=scores.dtype) * blank_penalty
    best = scores.with_axes(tf.argmax(raw, axis=-1, output_type=tf.int32), [*others, time]).fill_padding(time, blank)
    others = best.other_dims(time)
    path = best.arranged([*others, time])
    previous = tf.pad(path, [*[[0, 0]] * len(others), [1, 0]], constant_values=blank)[..., :-1]
    counts, places = compaction((path != blank) & (path != previous))
    label_time = Dim(f"labels of {time.name}")
    lengths = best.with_axes(counts, others).with_padding(0)
    labels = gather(best, time, Tensor(places, (*others, label_time), {**lengths.lengths, label_time: lengths}))
    return dataclasses.replace(labels, sparse_dim=classes - 1), label_time
