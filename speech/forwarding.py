"""Running a trained model over a dataset to get the output of a layer."""

from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from dimflow.engine import checks, ops
from dimflow.engine.checkpoint import load_checkpoint
from dimflow.engine.data.batching import plan_batches
from dimflow.engine.data.dataset import Dataset
from dimflow.engine.data.pipeline import check_dataset, read_batches
from dimflow.engine.dims import batch_dim
from dimflow.engine.extern_data import Batch
from dimflow.engine.model import Model
from dimflow.engine.netdict.axes import find_dim


def forward(
    config: Mapping[str, Any], checkpoint: str, dataset: Dataset, *, layer: str, log: bool
) -> Iterator[tuple[str, NDArray[Any]]]:
    if layer != "output":
        logits = config["network"][layer] | {"class": "linear"}
        output = {"class": "activation", "from": layer, "activation": "softmax"}
        if logits.get("loss") == "ctc":
            logits = {
                "class": "linear",
                "from": logits["from"],
                "n_out": config["extern_data"][logits["target"]]["dim"] + 1,
            }
        config = {**config, "network": {**config["network"], layer: logits, "output": output}}
    model = Model.from_config(config)
    blueprint = model.build(with_losses=False)
    load_checkpoint(checkpoint, model.variables)
    check_dataset(dataset, model.extern_data, blueprint.keys)

    def run(batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        with checks.collect():
            result = model(batch)
            x = (result.logits if log else None) or result.output
            assert x is not None
            time, features = find_dim(x, "T"), find_dim(x, "F")
            x = ops.log_softmax(x, features) if log else x
        return x.arranged([batch_dim, time, features]), x.lengths[time].raw

    step = tf.function(run, input_signature=[model.extern_data.signature(blueprint.keys)], autograph=False)
    plan = plan_batches(dataset, blueprint.keys, ordering="sorted", batch_size=20_000)
    for indices, batch in read_batches(dataset, model.extern_data, blueprint.keys, plan):
        rows, lengths = step(batch)
        for index, row, length in zip(indices, rows.numpy(), lengths.numpy(), strict=True):
            yield dataset.tags[index], row[:length]
