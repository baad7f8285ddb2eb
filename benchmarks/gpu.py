"""Training steps a second of a 12-block Conformer on one GPU, beside RETURNN's PyTorch frontend.

    python benchmarks/gpu.py --returnn PYTHON [--jax PYTHON] [--tiny]

Each PYTHON is that of an environment with the named packages, built for CUDA. The routes run in turn, each in a process
of its own. `--tiny` shows on a CPU that they work, and its rates mean nothing.

Where a machine has JAX but no TensorFlow, give `gpu_jax.py FOLDER` what `gpu_tensorflow.py --export FOLDER` wrote.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
PEER = "RETURNN on PyTorch"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--returnn", metavar="PYTHON", help="has returnn and torch")
    parser.add_argument("--jax", metavar="PYTHON", help="has jax")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tiny", action="store_true")
    arguments = parser.parse_args()
    size = ["--tiny"] * arguments.tiny
    with tempfile.TemporaryDirectory() as exported:
        routes = {"dimflow through TensorFlow": [sys.executable, HERE / "gpu_tensorflow.py", *size]}
        if arguments.jax:
            subprocess.run([sys.executable, HERE / "gpu_tensorflow.py", *size, "--export", exported], check=True)
            routes["dimflow's StableHLO on JAX"] = [arguments.jax, HERE / "gpu_jax.py", exported, *size]
        if arguments.returnn:
            routes[PEER] = [arguments.returnn, HERE / "gpu_returnn.py", *size]
        rounds = [{name: measure(command) for name, command in routes.items()} for _ in range(arguments.rounds)]
    for name in routes:
        last = rounds[-1][name]
        print(f"{name} on {last['device']}: {last['parameters']:,} parameters")
        print(f"  first step {last['first_step']:.1f} s, loss {last['first_loss']:.3f} to {last['last_loss']:.3f}")
        print(f"  steps a second: {spread([each[name]['rate'] for each in rounds])}")
        if PEER in routes and name != PEER:
            print(f"  times RETURNN's: {spread([each[name]['rate'] / each[PEER]['rate'] for each in rounds])}")


def measure(command: list) -> dict:
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()[-1])


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


if __name__ == "__main__":
    main()
