"""What an exported model needs beside its network, and `model.json`, the file that holds it."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dimflow.common.errors import ConfigError, InputError, raise_problems
from dimflow.common.files import StrPath, write_text
from dimflow.common.options import check_options, choose, require_number
from dimflow.common.text import read_raw_lines
from dimflow.speech.datasets.features import FrontEnd, LogMelFrontEnd, ReturnnFrontEnd, open_front_end
from dimflow.speech.decoding.posteriors import read_vector
from dimflow.speech.decoding.search import BEAM, MAX_ACTIVE, Scales
from dimflow.speech.features import LogMel

FORMAT, VERSION = "dimflow-model", 1
SETTINGS_FILE, UNITS_FILE, GRAPH_FOLDER = "model.json", "units.jsonl", "graph"
DEFAULT_MAX_SECONDS = 30.0
_SEARCH_OPTIONS = {"greedy": ("scales",), "graph": ("scales", "beam", "max_active"), "beam": ()}
_BINARY_FILES = ("saved_model.pb", "variables/*", f"{GRAPH_FOLDER}/*.fst")


@dataclass(frozen=True, kw_only=True)
class Search:
    """`scales` are for CTC, and what follows them for a graph. A beam search is part of the network."""

    kind: Literal["greedy", "graph", "beam"] = "greedy"
    scales: Scales = field(default_factory=Scales)
    beam: float = BEAM
    max_active: int = MAX_ACTIVE
    log_prior: Sequence[float] | None = None

    def __post_init__(self) -> None:
        choose("search", self.kind, _SEARCH_OPTIONS)
        require_number("beam", self.beam, 0)
        require_number("max_active", self.max_active, 1, whole=True)
        if not np.isfinite(np.array([0, *(self.log_prior or ())]) + 0.0).all():
            raise ConfigError("the log prior must be finite")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`features` is what `describe_features` gives. The seconds say how `find_pieces` cuts long audio."""

    features: Mapping[str, Any]
    subtract_speaker_mean: bool = False
    max_seconds: float = DEFAULT_MAX_SECONDS
    usual_seconds: float | None = None
    search: Search = field(default_factory=Search)
    origin: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_number("max_seconds", self.max_seconds, 0.1)
        require_number("usual_seconds", self.usual_seconds or 0, 0)
        if not isinstance(self.subtract_speaker_mean, bool):
            raise ConfigError(f"subtract_speaker_mean must be true or false, not {self.subtract_speaker_mean!r}")
        self.front_end()

    def front_end(self) -> FrontEnd:
        options = dict(self.features)
        if choose("kind of features", options.pop("kind", None), {"log_mel": True, "returnn": False}):
            for each in dataclasses.fields(LogMel):
                if each.type in (int, float) and each.name in options:
                    require_number(each.name, options[each.name], 0, whole=each.type is int)
            return LogMelFrontEnd.of(options)
        check_options(ReturnnFrontEnd, options)
        return ReturnnFrontEnd(**options)


def describe_features(features: LogMel | Mapping[str, Any]) -> dict[str, Any]:
    """A `LogMel`, or the `audio` options of a RETURNN dataset, as plain data that names neither code nor files."""
    if type(features) is LogMel:
        return {"kind": "log_mel", **dataclasses.asdict(features)}
    if not isinstance(features, Mapping):
        raise ConfigError(f"an exported model cannot hold the code of the features {type(features).__name__}")
    if not features.get("sample_rate"):
        raise ConfigError('to be exported, RETURNN\'s audio options must give their "sample_rate"')
    open_front_end(features, lambda: features["sample_rate"])
    options = {name: value for name, value in features.items() if name not in ("with_delta", "random_permute")}
    for name, value in options.items():
        if callable(value):
            raise ConfigError(f'an exported model cannot hold the code of the audio option "{name}"')
        if name in ("norm_mean", "norm_std_dev") and isinstance(value, str | os.PathLike) and value != "per_seq":
            value = read_vector(value, np.float64)
        options[name] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return {"kind": "returnn", **options}


def write_settings(folder: Path, settings: Settings) -> None:
    """Call this last: it notes the checksums of the binary files, whose readers would crash on a damaged one."""
    files = sorted(file for pattern in _BINARY_FILES for file in folder.glob(pattern))
    checksums = {file.relative_to(folder).as_posix(): _checksum(file) for file in files}
    content: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        **dataclasses.asdict(settings),
        "sha256": checksums,
    }
    used = ("kind", *_SEARCH_OPTIONS[settings.search.kind], *["log_prior"] * bool(settings.search.log_prior))
    content["search"] = {name: content["search"][name] for name in used}
    write_text(folder / SETTINGS_FILE, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def read_settings(folder: StrPath) -> Settings:
    """Also makes sure that the binary files are whole."""
    path = _settings_path(Path(folder))
    try:
        content = json.loads("".join(read_raw_lines(path)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: damaged, since it is not JSON: {error}") from None
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise InputError(f'{path}: not a model that dimflow has exported: its "format" is not "{FORMAT}"')
    try:
        require_number("version", version := content.pop("version", None), 1, whole=True)
        if version > VERSION:
            raise InputError(f"{path}: {FORMAT} version {version} needs a newer dimflow; this one reads {VERSION}")
        checksums, search = dict(content.pop("sha256")), dict(content.pop("search"))
        search["scales"] = _from_options(Scales, search.get("scales", {}))
        settings: Settings = _from_options(Settings, content | {"search": _from_options(Search, search)})
    except (ConfigError, TypeError, ValueError, KeyError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: damaged, or from a newer dimflow: {cause}") from None
    _verify(path.parent, checksums)
    return settings


def _from_options(kind: type, options: Mapping[str, Any]) -> Any:
    check_options(kind, options)
    return kind(**options)


def _settings_path(folder: Path) -> Path:
    if os.path.exists(path := folder / SETTINGS_FILE):
        return path
    if os.path.islink(folder) and not os.path.exists(folder):
        raise InputError(
            f"{folder} is a link to {os.readlink(folder)}, which is gone. To take a model out of output/, "
            "copy it with cp -rL"
        )
    if not os.path.exists(folder):
        raise InputError(f"{folder}: there is no such model folder")
    if not folder.is_dir():
        raise InputError(f"{folder} is a file, but a model is a folder such as output/<experiment>/model")
    if not os.access(folder, os.R_OK | os.X_OK):
        raise InputError(f"{folder}: cannot be read: Permission denied")
    inside = sorted(
        each.parent for depth in ("*", "*/model", "output/*/model") for each in folder.glob(f"{depth}/{SETTINGS_FILE}")
    )
    hint = f"; did you mean {inside[0]}?" if inside else ""
    raise InputError(f"{folder}: not an exported model, since it has no {SETTINGS_FILE}{hint}")


def _verify(folder: Path, checksums: Mapping[str, str]) -> None:
    problems = []
    for name, checksum in checksums.items():
        try:
            if _checksum(folder / name) != checksum:
                problems.append(
                    f"{folder / name}: damaged, since it fails its checksum; copy or export the model again"
                )
        except OSError as error:
            problems.append(f"{folder / name}: cannot be read: {error.strerror}")
    raise_problems(f"the model {folder}", problems)


def _checksum(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
