"""Running a trained model over a dataset to get label sequences."""

from collections.abc import Iterator

import tensorflow as tf

from dimflow.common.errors import ConfigError
from dimflow.engine import checks, ops
from dimflow.engine.checkpoint import load_checkpoint
from dimflow.engine.data.batching import plan_batches
from dimflow.engine.data.dataset import Dataset
from dimflow.engine.data.pipeline import check_dataset, read_batches
from dimflow.engine.dims import batch_dim
from dimflow.engine.extern_data import Batch
from dimflow.engine.model import Model
from dimflow.engine.netdict.axes import find_dim


def greedy_ctc_recognition(
    model: Model,
    checkpoint: str,
    dataset: Dataset,
    *,
    num_labels: int,
    blank_penalty: float = 0.0,
    batch_size: int = 20_000,
) -> Iterator[tuple[str, list[int]]]:
    """Yield the tag and the labels of each sequence. The network's output is a softmax, logits or log probabilities."""
    blueprint = model.build(with_losses=False)
    if blueprint.result.output is None:
        raise ConfigError('recognition needs a layer called "output"')
    if (classes := find_dim(blueprint.result.output, "F")).size != num_labels + 1:
        raise ConfigError(f'the layer "output" has the classes {classes}, but there are {num_labels} units and a blank')
    load_checkpoint(checkpoint, model.variables)
    check_dataset(dataset, model.extern_data, blueprint.keys)

    def search(batch: Batch) -> tuple[tf.Tensor, tf.Tensor, checks.Checks]:
        with checks.collect() as flags:
            result = model(batch)
            scores = result.logits or result.output
            assert scores is not None
            labels, label_time = ops.ctc_greedy_search(
                scores, time=find_dim(scores, "T"), classes=find_dim(scores, "F"), blank_penalty=blank_penalty
            )
        return labels.arranged([batch_dim, label_time]), labels.lengths[label_time].raw, flags

    step = tf.function(search, input_signature=[model.extern_data.signature(blueprint.keys)], autograph=False)
    plan = plan_batches(dataset, blueprint.keys, ordering="sorted", batch_size=batch_size)
    for indices, batch in read_batches(dataset, model.extern_data, blueprint.keys, plan):
        labels, lengths, flags = step(batch)
        flags.raise_first(dataset.describer(indices))
        for index, row, length in zip(indices, labels.numpy(), lengths.numpy(), strict=True):
            yield dataset.tags[index], row[:length].tolist()
