"""Network dicts for acoustic models. They read "data" and end in a layer "output" with a loss on "classes"."""

from typing import Any

Network = dict[str, dict[str, Any]]


def convolutional_ctc_network(
    *, channels: int = 32, width: int = 192, blocks: int = 6, kernel: int = 15, expansion: int = 2, dropout: float = 0.1
) -> Network:
    """Two strided convolutions that leave a frame every four, then residual depthwise-convolution blocks."""
    network: Network = {
        "image": {"class": "split_dims", "from": "data", "axis": "F", "dims": (-1, 1)},
        "conv1": _subsampling("image", channels),
        "conv2": _subsampling("conv1", channels),
        "merged": {"class": "merge_dims", "from": "conv2", "axes": ["spatial_except_time", "F"]},
        "block0": {"class": "linear", "from": "merged", "n_out": width},
    }
    for index in range(1, blocks + 1):
        network |= _block(f"block{index}", f"block{index - 1}", width, kernel, expansion, dropout)
    network["encoder"] = {"class": "layer_norm", "from": f"block{blocks}"}
    return network | {"output": _ctc_output("encoder", "classes")}


def auxiliary_ctc(name: str, *, source: str, target: str = "classes", scale: float = 0.3) -> Network:
    """Layers to add to a network for one more CTC loss: on an inner layer, on other units, or both."""
    return {
        f"{name}_norm": {"class": "layer_norm", "from": source},
        name: _ctc_output(f"{name}_norm", target) | {"loss_scale": scale},
    }


def _ctc_output(source: str, target: str) -> dict[str, Any]:
    options = {"use_normalized_loss": True}
    return {"class": "softmax", "from": source, "target": target, "loss": "ctc", "loss_opts": options}


def _subsampling(source: str, channels: int) -> dict[str, Any]:
    return {
        "class": "conv",
        "from": source,
        "n_out": channels,
        "filter_size": (3, 3),
        "strides": 2,
        "padding": "same_static",
        "in_spatial_dims": ["T", "spatial_except_time"],
        "activation": "relu",
    }


def _block(name: str, source: str, width: int, kernel: int, expansion: int, dropout: float) -> Network:
    return {
        f"{name}_depthwise": {
            "class": "conv",
            "from": source,
            "n_out": width,
            "groups": width,
            "filter_size": (kernel,),
            "padding": "same",
            "forward_weights_init": "lecun_uniform",
        },
        f"{name}_norm": {"class": "layer_norm", "from": f"{name}_depthwise"},
        f"{name}_up": {"class": "linear", "from": f"{name}_norm", "n_out": expansion * width, "activation": "relu"},
        f"{name}_down": {"class": "linear", "from": f"{name}_up", "n_out": width},
        f"{name}_dropout": {
            "class": "dropout",
            "from": f"{name}_down",
            "dropout": dropout,
            "dropout_noise_shape": {"*": None},
        },
        name: {"class": "combine", "kind": "add", "from": [source, f"{name}_dropout"]},
    }
