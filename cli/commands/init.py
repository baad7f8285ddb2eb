"""Write an experiment folder for your own corpus or, without one, for the demo."""

import argparse
import os
import shlex
from pathlib import Path

from dimflow.cli.scaffolding.folder import TEMPLATES, experiment_name, write_experiment
from dimflow.common.errors import ConfigError

_PARTS = ("train", "dev", "test")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="it may exist; no file in it is overwritten")
    formats = (
        "a CSV or TSV table of audio paths and texts; a folder with a .txt beside each recording; "
        "or Kaldi, Bliss, Lhotse, NeMo, LibriSpeech or Sphinx data"
    )
    parser.add_argument("--train", metavar="PATH", help=formats)
    parser.add_argument("--test", metavar="PATH", help="the same for the test set")
    parser.add_argument("--dev", metavar="PATH", help="the same for the dev set (default: some training speakers)")
    parser.add_argument("--name", help="of the experiment and its config (default: that of DIR)")
    parser.add_argument("--audio-root", metavar="DIR", help="where relative audio paths start")
    parser.add_argument("--run-commands", action="store_true", help="trust and run the shell commands of a wav.scp")


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.folder.expanduser()
    paths = {part: _absolute(path) for part in _PARTS if (path := getattr(arguments, part)) is not None}
    if paths or arguments.name or arguments.audio_root or arguments.run_commands:
        if not {"train", "test"} <= paths.keys():
            raise ConfigError("your own corpus needs both --train and --test; the demo takes no option")
        from dimflow.cli.scaffolding.config_text import Sources
        from dimflow.cli.scaffolding.corpora import config_for_corpora

        name = experiment_name(folder, arguments.name)
        audio_root = arguments.audio_root and _absolute(arguments.audio_root)
        config = config_for_corpora(
            name, Sources(paths=paths, audio_root=audio_root, run_commands=arguments.run_commands)
        )
    else:
        name, config = "demo", (TEMPLATES / "config/demo.py").read_text(encoding="utf-8")
    for file, is_new in write_experiment(folder, name, config).items():
        print("wrote" if is_new else "kept ", folder / file)
    print(
        "\nNext:",
        f"  cd {shlex.quote(os.path.join('.', folder) if str(folder).startswith('-') else str(folder))}",
        "  sis manager -r config/",
        f"  dimflow transcribe output/{name}/model AUDIO...",
        "The results will be in output/results.csv and output/report.html.",
        sep="\n",
    )
    return 0


def _absolute(path: str) -> str:
    """A link keeps its name, since that may tell the format."""
    if not path:
        raise ConfigError("a path is empty")
    path = os.path.expanduser(path)
    return os.path.realpath(path) if ".." in Path(path).parts else os.path.abspath(path)
