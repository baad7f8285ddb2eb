"""Writing a plan as the config that its user then owns. Paths and the name enter it only as string literals."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

from dimflow.cli.scaffolding.planning import FRAMES_A_SECOND, SPEEDS, Choice, Plan
from dimflow.speech.corpus.statistics import LONG_SECONDS
from dimflow.speech.normalization import Normalization

_WIDTH = 120
_NAMES = {  # what a config may use, by module
    "jobs.base": ["Resources"],
    "jobs.lm": ["TrainNgramJob"],
    "jobs.units": ["TrainSubwordsJob"],
    "recipe.corpora": ["HoldOut", "import_corpora"],
    "recipe.ctc": ["recognize_greedily", "recognize_with_lm"],
    "recipe.models": ["auxiliary_ctc", "conformer_ctc_network", "convolutional_ctc_network", "lenient_ctc"],
    "recipe.steps": ["prepare_data", "train_model"],
    "speech.augmentation": ["SpecAugment"],
    "speech.features": ["LogMel"],
    "speech.normalization": ["Normalization"],
    "speech.warping": ["Noise", "Warp"],
}
_DOCSTRING = '''"""A CTC recogniser that `dimflow init` chose for this corpus. The file is yours to edit.

`sis manager -r config/` runs it, and after an edit repeats only what has changed. The results are in output/, and
`dimflow transcribe output/<NAME>/model AUDIO...` uses the model.
"""'''


@dataclass(frozen=True, kw_only=True)
class Sources:
    """The absolute path of each set, and how to read them."""

    paths: Mapping[str, str]
    audio_root: str | None = None
    run_commands: bool = False


def config_text(name: str, sources: Sources, normalization: Choice[Normalization | None], plan: Plan) -> str:
    steps = [_corpora(sources, normalization, plan), _data(plan), _network(plan), _training(plan), _searches(plan)]
    body = "\n\n".join("\n".join(f"    {line}" for line in step) for step in steps)
    called = set(re.findall(r"(\w+)\(", re.sub(r"tk\.Path\(.*", "", body)))
    imports = [
        f"from dimflow.{module} import {', '.join(used)}"
        for module, names in _NAMES.items()
        if (used := [each for each in names if each in called])
    ]
    parts = [_DOCSTRING, "from sisyphus import tk", "\n".join(imports), f"NAME = {_literal(name)}"]
    return "\n\n".join(parts) + f"\n\n\ndef py() -> None:\n{body}\n"


def _corpora(sources: Sources, normalization: Choice[Normalization | None], plan: Plan) -> list[str]:
    arguments = ["NAME,", *(f"{part}={_path(path)}," for part, path in sources.paths.items())]
    if sources.audio_root:
        arguments.append(f"audio_root={_path(sources.audio_root)},")
    if sources.run_commands:
        arguments.append("run_commands=True,")
    if plan.dev:
        arguments += _explained(f"dev=HoldOut({_keywords(plan.dev.value)}),", plan.dev.why)
    chosen = normalization.value
    code = chosen and f"Normalization({'split_spaceless=True' * chosen.split_spaceless})"
    return _call("corpora = import_corpora", *arguments, *_explained(f"normalization={code},", normalization.why))


def _data(plan: Plan) -> list[str]:
    conformer, units = plan.size.value.conformer, plan.units.value
    options = {"sample_rate": plan.sample_rate.value, "normalization": plan.feature_normalization.value}
    if conformer and plan.sample_rate.value > 8000:
        options["num_bands"] = 80
    if conformer:
        bands = 27 if "num_bands" in options else 13
        transforms = [f"SpecAugment(max_bands={bands}, time_masks=10, max_frames=60, max_time_share=0.05)"]
    else:
        transforms = ["SpecAugment(max_bands=6, max_frames=10)"]
    if plan.feature_normalization.value == "level":
        transforms = ["Warp(tilt=0.8)", "Noise()", *transforms]
    elif not conformer:
        transforms = ["Warp()", *transforms]
    subwords = f'TrainSubwordsJob(corpus=corpora.train, size={units}, kind="bpe", resources=Resources(mem=16))'
    on_the_fly = ["store_features=False,  # They would fill a disk.", "resources=Resources(mem=16, time=24),"]
    return [
        *_explained(f"subsampling = {plan.subsampling.value}", plan.subsampling.why, indent=4),
        *_call(
            "data = prepare_data",
            "NAME,",
            "corpora,",
            *_explained(f"units={_literal(units) if isinstance(units, str) else subwords},", plan.units.why),
            *_explained(
                f"features=LogMel({_keywords(options)}),", plan.sample_rate.why, plan.feature_normalization.why
            ),
            *_explained(f"speeds={SPEEDS},", "Training varies the speed and the features, as other speakers would."),
            f"transforms=[{', '.join(transforms)}],",
            "ctc_subsampling=subsampling,",
            *on_the_fly * conformer,
        ),
    ]


def _network(plan: Plan) -> list[str]:
    size = plan.size.value
    function = "conformer_ctc_network" if size.conformer else "convolutional_ctc_network"
    return [
        *_explained(
            f"network = {function}({_keywords(size.layers)}, subsampling=subsampling)", plan.size.why, indent=4
        ),
        f'network |= auxiliary_ctc("inner", source="block{size.layers["blocks"] // 2}")',
    ]


def _training(plan: Plan) -> list[str]:
    size, schedule = plan.size.value, plan.schedule.value
    extra = [
        f'"batch_size": {schedule.batch_frames},  # frames of 10 ms',
        f'"max_seq_length": {{"data": {round(LONG_SECONDS * FRAMES_A_SECOND / min(SPEEDS))}}},',
        f'"optimizer": {{"class": "adamw", "weight_decay": {size.weight_decay}}},',
    ]
    more = []
    if size.conformer:
        order = f'{{"partition_epoch": {schedule.sub_epochs}, "seq_ordering": "laplace:.1000"}}'
        extra += [
            '"learning_rate_schedule": {"class": "one_cycle", "warmup": 0.1},',
            f'"train": data.training_set() | {order},',
        ]
        more = ["average_last=5,"]
    if advice := plan.machine:
        more += _explained(f"resources=Resources({_keywords(advice.value)}),", advice.why)
    return _call(
        "model = train_model",
        "NAME,",
        "data,",
        "network=lenient_ctc(network),  # An utterance with more labels than frames is passed over.",
        *_explained(f"num_epochs={schedule.epochs},", plan.schedule.why),
        f"learning_rate={size.learning_rate},",
        "max_seqs=256,",
        *_call("extra_config=", *extra, brackets="{},"),
        *more,
    )


def _searches(plan: Plan) -> list[str]:
    searches, lines = plan.searches.value, _comment(plan.searches.why, indent=4)
    room = "Resources(cpu=4, mem=16, time=8)" if plan.machine else ""
    if "lm" in searches:
        lines += [
            'lm = TrainNgramJob(texts=[corpora.train], order=3).add_alias(f"{NAME}/lm")',
            f"recognize_with_lm(NAME, model, data, lm.out_lm{room and f', resources={room}'})",
        ]
    if "greedy" in searches:
        name = 'f"{NAME}-greedy"' if "lm" in searches else "NAME"
        lines.append(f"recognize_greedily({name}, model, data{room and f', resources={room}'})")
    return lines


def _call(opening: str, *arguments: str, brackets: str = "()") -> list[str]:
    return [opening + brackets[0], *(f"    {line}" for line in arguments), brackets[1:]]


def _explained(code: str, *reasons: str, indent: int = 8) -> list[str]:
    beside = f"{code}  # {' '.join(reasons)}"
    if indent + len(beside) <= _WIDTH:
        return [beside]
    return [*(line for reason in reasons for line in _comment(reason, indent=indent)), code]


def _comment(text: str, *, indent: int) -> list[str]:
    return textwrap.wrap(text, _WIDTH - indent, initial_indent="# ", subsequent_indent="# ")


def _keywords(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={_literal(value)}" for name, value in values.items())


def _path(path: str) -> str:
    return f"tk.Path({_literal(path)})"


def _literal(value: object) -> str:
    """Python's own escapes, in the double quotes that formatters prefer."""
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in value else text
