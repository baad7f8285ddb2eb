"""The StableHLO route of gpu.py: JAX's XLA runs the step that `gpu_tensorflow.py --export` wrote."""

import json
import re
from pathlib import Path

import gpu_work
import jax
import jax.extend
import numpy as np


def main() -> None:
    parser = gpu_work.parser(__doc__)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    work, text = arguments.work, (arguments.folder / "step.mlir").read_text()
    stored = json.loads((arguments.folder / "variables.json").read_text())
    jax.config.update("jax_enable_x64", True)  # The step's number is an int64.
    backend = jax.extend.backend.get_backend()
    device, rng = backend.devices()[0], np.random.default_rng(0)
    lengths = [np.full(work.sequences, length, np.int32) for length in (work.frames, work.labels)]
    batch = [*work.batch(), *lengths, np.float32(work.sequences)]
    variables = [
        jax.device_put(rng.normal(each["mean"], each["deviation"], each["shape"]).astype(np.float32), device)
        for each in stored["variables"]
    ]
    returned, program, coming = donations(text), None, jax.device_put(batch, device)

    def step(number: int) -> float:
        nonlocal program, coming
        program = program or backend.compile_and_load(text, [device], jax.extend.backend.get_compile_options(1, 1))
        results = program.execute([*coming, jax.device_put(np.int64(number), device), *variables])
        coming = jax.device_put(batch, device)
        for argument, result in returned.items():
            variables[argument - len(batch) - 1] = results[result]
        total, count, _ = np.asarray(results[0])[0].tolist()
        return total / count

    on_gpu = device.platform == "gpu"
    gpu_work.report(work, step, device=device.device_kind, on_gpu=on_gpu, parameters=stored["parameters"])


def donations(text: str) -> dict[int, int]:
    """For each argument that the program uses up, the result that takes its place."""
    aliases = re.findall(r"output_index = array<i64: (\d+)>\}", text), re.findall(r"parameter_number = (\d+)", text)
    if not aliases[0]:
        raise SystemExit("the program has no mhlo.input_output_alias, so it updates no variable")
    return {int(argument): int(result) for result, argument in zip(*aliases, strict=True)}


if __name__ == "__main__":
    main()
