"""TensorFlow checkpoints that hold each parameter under its RETURNN name, and what training needs to resume."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from dimflow.common.errors import InputError, raise_problems
from dimflow.common.files import StrPath, atomic_path

FORMAT_VERSION = 1
STATE_PREFIX = "_dimflow/"  # Names of everything that is not a parameter start like this.
_VERSION_KEY = f"{STATE_PREFIX}format_version"


def save_checkpoint(prefix: StrPath, values: Mapping[str, tf.Tensor]) -> None:
    """Write `<prefix>.data-*`, then `<prefix>.index`: a checkpoint whose index exists is whole."""
    values = {**values, _VERSION_KEY: tf.constant(FORMAT_VERSION)}
    folder = Path(prefix).parent
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".", suffix=".partial") as scratch:
        tensors = [tf.convert_to_tensor(value) for value in values.values()]
        tf.raw_ops.SaveV2(
            prefix=f"{scratch}/model", tensor_names=list(values), shape_and_slices=[""] * len(values), tensors=tensors
        )
        for suffix in (".data-00000-of-00001", ".index"):
            with atomic_path(f"{prefix}{suffix}") as target:
                os.replace(f"{scratch}/model{suffix}", target)


def load_checkpoint(prefix: StrPath, variables: Mapping[str, tf.Variable]) -> None:
    """Set all `variables` from the entries of the same names, or none of them."""
    prefix = os.fspath(prefix).removesuffix(".index")
    if not os.path.isfile(f"{prefix}.index"):
        raise InputError(f"there is no checkpoint {prefix}: the file {prefix}.index is missing")
    try:
        reader = tf.train.load_checkpoint(prefix)
        shapes = reader.get_variable_to_shape_map()
        if _VERSION_KEY in shapes and (version := reader.get_tensor(_VERSION_KEY)) > FORMAT_VERSION:
            raise InputError(f"{prefix}: checkpoint version {version} needs a newer dimflow")
        problems = [f'{prefix}: "{name}" is missing' for name in variables if name not in shapes]
        problems += [
            f'{prefix}: "{name}" has the shape {shapes[name]}, but the network needs {list(variable.shape)}'
            for name, variable in variables.items()
            if name in shapes and shapes[name] != list(variable.shape)
        ]
        raise_problems("the checkpoint", problems)
        values = {name: reader.get_tensor(name) for name in variables}
    except (tf.errors.OpError, RuntimeError, IndexError) as error:
        raise InputError(f"the checkpoint {prefix} is damaged: {getattr(error, 'message', error)}") from None
    for name, variable in variables.items():
        variable.assign(values[name])
