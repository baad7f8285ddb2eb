"""Write search.hdf and the checkpoint search_model.001, for attention_search.py, into the current directory."""

import zlib
from pathlib import Path

import h5py
import numpy as np

from dimflow.engine.runtime import start_tensorflow

FEATURES, LABELS, BATCH_SIZE, SEQUENCES = 80, 1000, 5_000, 44
POOLING = 6
POSITIONS_PER_LABEL = 4  # about four labels a second, as with 1,000 subword units
TICK = 1e-3  # so small that the tanh of a count of ticks is nearly the count


def draw_lengths(rng: np.random.Generator) -> np.ndarray:
    """Utterances of about 7 s, chosen so that both engines do the same work.

    RETURNN's pooling reads padding unless a length is a multiple of it. RETURNN fills batches from the longest sequence
    down and dimflow from the shortest up, which comes to the same if all batches are full.
    """
    frames = np.clip(rng.lognormal(np.log(650), 0.4, SEQUENCES), 200, 1500).astype("int32") // POOLING * POOLING
    frames, end = np.sort(frames)[::-1], 0
    while end < len(frames) and end + BATCH_SIZE // frames[end] <= len(frames):
        end += BATCH_SIZE // frames[end]
    return rng.permutation(frames[:end])


def write_data(path: str, at_most: int | None = None) -> None:
    rng = np.random.default_rng(3)
    frames = draw_lengths(rng)[:at_most]
    with h5py.File(path, "w") as file:
        file.attrs.update(inputPattSize=FEATURES, numSeqs=len(frames), numTimesteps=frames.sum(), numDims=1)
        file["inputs"] = rng.standard_normal((frames.sum(), FEATURES), dtype="float32")
        file["seqLengths"] = np.stack([frames, np.ones_like(frames)], axis=1)
        file["seqTags"] = np.array([f"seq-{i}" for i in range(len(frames))], dtype="S16")
        file["targets/data/classes"] = np.zeros_like(frames)  # RETURNN takes the labels' names from the targets.
        file["targets/labels/classes"] = np.array([str(i) for i in range(LABELS)], dtype="S8")
        file.create_group("targets/size").attrs["classes"] = [LABELS, 1]
    print(path, len(frames), "sequences,", frames.sum(), "frames")


def random_parameters(shapes: dict[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    def draw(name: str, shape: tuple[int, ...]) -> np.ndarray:
        values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, dtype="float32")
        return values * (shape[0] ** -0.5 if len(shape) > 1 else 0.1)

    parameters = {name: draw(name, shape) for name, shape in shapes.items()}
    parameters["output/rec/embedding/W"] *= LABELS**0.5
    parameters["output/rec/energy/W"] *= 10  # Attention and labels are peaked, as after training.
    output = parameters["output/rec/probabilities/W"]
    output[:] = 8 * (output - output.mean(axis=0))  # Maxout's mean is positive, and would favour a few labels.
    return parameters


def make_hypotheses_end(parameters: dict[str, np.ndarray]) -> None:
    """Random weights would end at once or never. Let the end's score grow as the steps overtake the input's length.

    The first cell of the decoder counts steps. Those of the last BLSTM count positions from either side, so their sum
    is the length, wherever the attention falls.
    """

    def count(weights: list[str], bias: str, cell_input: int) -> None:
        width = len(parameters[bias]) // 4
        for name in weights:
            parameters[name][:, ::width] = 0
        parameters[bias][::width] = 20  # All gates are open.
        parameters[bias][cell_input * width] = TICK

    for name in ("lstm2_fw/rec", "lstm2_bw/rec"):
        count([f"{name}/W", f"{name}/W_re"], f"{name}/b", cell_input=0)
    count(["output/rec/state/rec/lstm_cell/kernel"], "output/rec/state/rec/lstm_cell/bias", cell_input=1)

    readout, output = parameters["output/rec/readout_in/W"], parameters["output/rec/probabilities/W"]
    width = len(parameters["lstm2_fw/rec/W_re"])
    readout[:, :2] = 0  # both pieces of the first maxout unit
    readout[0, :2] = POSITIONS_PER_LABEL / TICK
    readout[[-2 * width, -width], :2] = -1 / TICK
    output[0], output[:, 0] = 0, 0
    output[0, 0] = 1
    parameters["output/rec/probabilities/b"][0] = 10


def write_model(prefix: str) -> None:
    start_tensorflow()
    from dimflow.engine.checkpoint import save_checkpoint
    from dimflow.engine.config import load_config
    from dimflow.engine.model import Model

    model = Model.from_config(load_config(Path(__file__).with_name("attention_search.py")))
    specs = model.trace(with_losses=False, search=True).parameters
    parameters = random_parameters({name: tuple(spec.shape) for name, spec in specs.items()})
    make_hypotheses_end(parameters)
    save_checkpoint(prefix, parameters | {"global_step": np.int64(0)})
    print(prefix, sum(values.size for values in parameters.values()), "parameters")


if __name__ == "__main__":
    write_data("search.hdf")
    write_model("search_model.001")
