"""The peer of gpu.py: RETURNN's own Conformer on PyTorch under bfloat16 autocast, set up to match dimflow's.

The loop is the least that RETURNN's engine does in a step. It counts no errors and checks nothing, unlike dimflow's.
"""

import gpu_work
import returnn.frontend as rf
import torch
from returnn.frontend.encoder.conformer import ConformerConvSubsample, ConformerEncoder
from returnn.tensor import Dim, Tensor
from returnn.torch.frontend.bridge import rf_module_to_pt_module
from returnn.util.basic import BehaviorVersion


class Model(rf.Module):
    def __init__(self, work: gpu_work.Work, features: Dim) -> None:
        super().__init__()
        width = Dim(work.width, name="width")
        front = ConformerConvSubsample(features, out_dims=[work.channels] * 2, filter_sizes=[3, 3], strides=[2, 2])
        self.encoder = ConformerEncoder(
            features,
            width,
            num_layers=work.blocks,
            input_layer=front,
            input_dropout=gpu_work.DROPOUT,
            ff_dim=Dim(4 * work.width, name="hidden"),
            dropout=gpu_work.DROPOUT,
            att_dropout=0.0,
            conv_kernel_size=work.kernel,
            conv_norm=rf.LayerNorm,
            num_heads=work.heads,
            encoder_layer_opts={"self_att": rf.RotaryPosSelfAttention, "self_att_opts": {"with_bias": False}},
        )
        self.output = rf.Linear(width, Dim(work.vocabulary + 1, name="classes"))


def main() -> None:
    work = gpu_work.parser(__doc__).parse_args().work
    on_gpu = torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    torch.set_num_threads(torch.get_num_threads() if on_gpu else 1)  # Its threads spin on a busy machine.
    BehaviorVersion.set(21)
    rf.select_backend_torch()
    features, vocabulary = Dim(gpu_work.FEATURES, name="features"), Dim(work.vocabulary, name="labels")
    model = Model(work, features)
    module = rf_module_to_pt_module(model).to(device)
    optimizer = torch.optim.Adam(module.parameters(), gpu_work.LEARNING_RATE, eps=gpu_work.EPSILON, fused=True)
    arrays = [torch.from_numpy(each).pin_memory() if on_gpu else torch.from_numpy(each) for each in work.batch()]

    def step(number: int) -> float:
        rf.init_train_step_run_ctx(train_flag=True, step=number, epoch=1)
        batch = Dim(work.sequences, name="batch")
        time, label_time = (
            Dim(Tensor("sizes", [batch], "int32", raw_tensor=torch.full([work.sequences], size, dtype=torch.int32)))
            for size in (work.frames, work.labels)
        )
        x, y = (each.to(device, non_blocking=True) for each in arrays)
        with torch.autocast(device, torch.bfloat16), rf.set_default_device_ctx(device):
            data = Tensor("data", [batch, time, features], "float32", feature_dim=features, raw_tensor=x)
            encoded, frames = model.encoder(data, in_spatial_dim=time)
            losses = rf.ctc_loss(
                logits=model.output(encoded),
                targets=Tensor("classes", [batch, label_time], "int32", sparse_dim=vocabulary, raw_tensor=y),
                input_spatial_dim=frames,
                targets_spatial_dim=label_time,
                blank_index=work.vocabulary,
            )
        loss = losses.raw_tensor.sum() / y.numel()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    count = sum(each.numel() for each in module.parameters())
    name = torch.cuda.get_device_name() if on_gpu else "cpu"
    gpu_work.report(work, step, device=name, on_gpu=on_gpu, parameters=count)


if __name__ == "__main__":
    main()
