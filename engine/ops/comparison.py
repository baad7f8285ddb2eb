"""How far predictions are from their targets."""

import math

import tensorflow as tf

from dimflow.engine.dims import Dim
from dimflow.engine.errors import DimMismatchError
from dimflow.engine.ops.indexing import check_labels
from dimflow.engine.ops.reduction import reduce
from dimflow.engine.ops.reshaping import rename_dim
from dimflow.engine.ops.rows import Rows
from dimflow.engine.tensor import Tensor


def label_scores(scores: Tensor, labels: Tensor, classes: Dim) -> Tensor:
    """The score that each label has along `classes`."""
    if check_labels(labels).size != classes.size:
        raise DimMismatchError(f"the labels are from {labels.sparse_dim}, but the scores are for {classes}")
    rows = Rows([scores, labels], [classes])
    ids = tf.clip_by_value(rows.flatten(labels), 0, classes.static_size - 1)
    return rows.restore(tf.gather(rows.flatten(scores, classes), ids, batch_dims=1))


def cross_entropy(log_probs: Tensor, labels: Tensor, classes: Dim, *, smoothing: float = 0.0) -> Tensor:
    """With `smoothing`, the other classes share that weight, and the least possible loss is still 0."""
    right = label_scores(log_probs, labels, classes)
    if not smoothing:
        return -right
    share = smoothing / (classes.static_size - 1)
    entropy = -(1 - smoothing) * math.log(max(1 - smoothing, 1e-20)) - smoothing * math.log(share)
    return right * (share + smoothing - 1) - reduce(log_probs, "sum", [classes]) * share - entropy


def edit_distance(first: Tensor, first_time: Dim, second: Tensor, second_time: Dim) -> Tensor:
    """The fewest substitutions, insertions and deletions that turn one sequence of labels into the other."""
    # The two may share a dim and yet differ in length.
    first, first_time = rename_dim(first, first_time, own := Dim("first", first_time.size)), own
    rows = Rows([first, second], [first_time, second_time])

    def sparse(x: Tensor, time: Dim) -> tf.SparseTensor:
        # A common first label changes no distance, and spares the kernel empty rows.
        labels = tf.pad(rows.flatten(x.cast(tf.int32), time), [[0, 0], [1, 0]])
        places = tf.where(tf.sequence_mask(rows.sizes(x, time) + 1, tf.shape(labels)[1]))
        return tf.SparseTensor(places, tf.gather_nd(labels, places), tf.shape(labels, tf.int64))

    distances = tf.edit_distance(sparse(first, first_time), sparse(second, second_time), normalize=False)
    return rows.restore(tf.cast(tf.reshape(distances, [rows.count]), tf.int32))
