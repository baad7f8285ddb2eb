"""The transducer (RNN-T) loss. The blank is the last class; it moves on in time, and a label does not."""

import tensorflow as tf

from dimflow.engine.dims import Dim
from dimflow.engine.errors import DimMismatchError
from dimflow.engine.ops.indexing import check_labels
from dimflow.engine.ops.rows import Rows
from dimflow.engine.tensor import Tensor, forbid


def transducer_loss(logits: Tensor, labels: Tensor, *, time: Dim, classes: Dim, label_time: Dim) -> Tensor:
    """The negative log probability of each sequence's labels.

    Besides `time` and `classes`, `logits` has the dim `label_time + 1`, for each number of labels emitted so far.
    """
    vocabulary, prefixes = check_labels(labels), label_time + 1
    if classes.static_size != vocabulary.static_size + 1:
        raise DimMismatchError(f"a transducer needs one class more than the labels {vocabulary}, not {classes}")
    rows = Rows([logits, labels], [time, prefixes, classes, label_time])
    frames, counts = rows.sizes(logits, time), rows.sizes(labels, label_time)
    forbid(rows.restore((frames == 0) & (counts > 0)), f"the transducer has labels, but no frames along {time}")

    scores = tf.nn.log_softmax(rows.flatten(logits, prefixes, time, classes))
    ids = tf.pad(tf.clip_by_value(rows.flatten(labels, label_time), 0, vocabulary.static_size - 1), [[0, 0], [0, 1]])
    # Both become [prefixes, rows, frames + 1], in double precision because long sums are subtracted below.
    blanks, emissions = (
        tf.pad(tf.cast(tf.transpose(each, [1, 0, 2]), tf.float64), [[0, 0], [0, 0], [0, 1]])
        for each in (scores[..., -1], tf.gather(scores, ids, axis=3, batch_dims=2))
    )
    waiting = tf.cumsum(blanks, axis=2, exclusive=True)

    def emit(arrived: tf.Tensor, row: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        """From each frame with one label less: emit it there, then wait until the frame in question."""
        emission, wait = row
        return wait + tf.math.cumulative_logsumexp(arrived + emission - wait, axis=1)

    later = tf.scan(emit, (emissions, tf.roll(waiting, -1, axis=0)), waiting[0])
    leaving = tf.transpose(tf.concat([waiting[:1], later[:-1]], axis=0) + blanks, [1, 0, 2])
    total = tf.gather_nd(leaving, tf.stack([counts, tf.maximum(frames - 1, 0)], axis=1), batch_dims=1)
    return rows.restore(tf.where(frames > 0, -tf.cast(total, logits.dtype), 0))
