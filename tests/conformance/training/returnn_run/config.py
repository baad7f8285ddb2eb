"""RETURNN trained this for one epoch, on the toy data of tests/support/training.py."""

use_tensorflow = True
behavior_version = 21
extern_data = {"data": {"dim": 4}, "classes": {"dim": 3, "sparse": True}}
train = dev = {"class": "HDFDataset", "files": ["toy.hdf"]}
batch_size, max_seqs = 100, 1
network = {
    "conv": {"class": "conv", "from": "data", "n_out": 3, "filter_size": (3,), "padding": "same"},
    "norm": {"class": "batch_norm", "from": "conv", "masked_time": True},
    "lstm": {"class": "rec", "unit": "nativelstm2", "from": "norm", "n_out": 2},
    "output": {"class": "softmax", "from": "lstm", "loss": "ctc", "loss_opts": {"beam_width": 1}},
    "auxiliary": {"class": "softmax", "from": "norm", "loss": "ctc", "loss_opts": {"beam_width": 1}},
}
optimizer = {"class": "adam"}
learning_rate = 0.05
accum_grad_multiple_step = 3
debug_save_updater_vars = True
num_epochs = 1
model = "model"
learning_rate_file = "rates"
