"""An attention encoder-decoder that searches with a beam of 12: a config that RETURNN and dimflow both run."""

use_tensorflow = True
behavior_version = 21
task = "search"
device = "cpu"
log_verbosity = 3

extern_data = {"data": {"dim": 80}, "classes": {"dim": 1000, "sparse": True, "available_for_inference": False}}
search_data = {"class": "HDFDataset", "files": ["search.hdf"]}
batch_size = 5000  # what dimflow chooses on a CPU
max_seqs = 200

load = "search_model.001"
search_do_eval = False
search_output_layer = "output"
search_output_file = "n_best.py"
search_output_file_format = "py"


def linear(source, n_out, **options):
    return {"class": "linear", "from": source, "n_out": n_out, "with_bias": False, **options}


network = {}
source = "data"
for index, pooling in enumerate((3, 2, None)):
    pair = [f"lstm{index}_fw", f"lstm{index}_bw"]
    for name, direction in zip(pair, (1, -1), strict=True):
        network[name] = {"class": "rec", "unit": "nativelstm2", "from": source, "n_out": 256, "direction": direction}
    if pooling:
        source = f"pool{index}"
        network[source] = {"class": "pool", "from": pair, "mode": "max", "pool_size": (pooling,), "padding": "same"}

decoder = {
    "embedding": linear("output", 256, initial_output=0),
    "state": {"class": "rnn_cell", "unit": "LSTMBlock", "from": ["prev:embedding", "prev:context"], "n_out": 512},
    "query": linear("state", 512),
    "feedback": linear("prev:coverage", 512),
    "mix": {"class": "combine", "kind": "add", "from": ["base:keys", "feedback", "query"], "n_out": 512},
    "squashed": {"class": "activation", "from": "mix", "activation": "tanh"},
    "energy": linear("squashed", 1),
    "weights": {"class": "softmax_over_spatial", "from": "energy"},
    "coverage": {
        "class": "eval",
        "from": ["prev:coverage", "weights", "base:inverse_fertility"],
        "eval": "source(0) + source(1) * source(2) * 0.5",
        "out_type": {"dim": 1, "shape": (None, 1)},
    },
    "context": {"class": "generic_attention", "weights": "weights", "base": "base:encoder"},
    "readout_in": linear(["state", "prev:embedding", "context"], 1024, with_bias=True),
    "readout": {"class": "reduce_out", "from": "readout_in", "mode": "max", "num_pieces": 2},
    "probabilities": {"class": "softmax", "from": "readout", "target": "classes", "loss": "ce"},
    "output": {"class": "choice", "from": "probabilities", "target": "classes", "beam_size": 12, "initial_output": 0},
    "end": {"class": "compare", "from": "output", "value": 0},
}
network |= {
    "encoder": {"class": "copy", "from": pair},
    "keys": linear("encoder", 512, with_bias=True),
    "inverse_fertility": linear("encoder", 1, activation="sigmoid"),
    "output": {
        "class": "rec",
        "from": [],
        "unit": decoder,
        "target": "classes",
        "max_seq_len": "max_len_from('base:encoder')",
    },
}
