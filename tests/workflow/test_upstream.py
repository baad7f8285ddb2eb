"""Beside the real Sisyphus: set SISYPHUS_CHECKOUT, and for i6_core's jobs I6_CORE_CHECKOUT, to their folders."""

import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.sis import CHECKOUT, started_jobs, wait_until
from support.slurm import job_number, wrap
from support.toys import configure, signs, submissions, worker_pids, write_config

UPSTREAM = {"DIMFLOW_MANAGER": ""}  # With Sisyphus installed, no choice means that one.
PRINT_IDS = "print(*sorted(job.job_id() for job in tk.sis_graph.jobs()))"


def bare_upstream(setup, *arguments):
    """Upstream's own `sis`, with nothing of ours in between. Returns its output."""
    (setup.path / "work").mkdir(exist_ok=True)
    command = [sys.executable, Path(setup.env["PYTHONPATH"], "sis"), *arguments]
    options = {"cwd": setup.path, "env": os.environ | setup.env | UPSTREAM, "input": "", "timeout": 900}
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options).stdout


def test_asking_for_upstream_where_there_is_none_says_how_to_install_it(setup):
    if subprocess.run([sys.executable, "-P", "-c", "import sisyphus.job_path"], capture_output=True).returncode == 0:
        pytest.skip("upstream Sisyphus is installed")
    errors = setup.run(status=1, env={"DIMFLOW_MANAGER": "upstream"}).stderr
    assert "pip install git+https://github.com/rwth-i6/sisyphus" in errors and "PyPI is unrelated" in errors
    assert "must be" in setup.run(status=1, env={"DIMFLOW_MANAGER": "theirs"}).stderr


def test_an_unrelated_package_called_sisyphus_is_ignored(setup):
    setup.write("site/sisyphus/__init__.py", "raise ImportError('unrelated')")
    configure(setup, a="Write('a')")
    assert started_jobs(setup.run(env=UPSTREAM | {"PYTHONPATH": str(setup.path / "site")})) == {"a"}


def test_our_sis_runs_through_an_installed_sisyphus(both):
    recipe = "class Who(Toy):\n def run(self): write(self.out, tk.__file__)"
    configure(both, recipe, a="Who(1)")
    both.run(env=UPSTREAM)
    assert both.read("output/a").startswith(both.env["PYTHONPATH"])
    (both.path / "output/a").unlink()
    both.sis("manager", "config/", env=UPSTREAM)  # All is finished, which makes upstream ask.
    assert (both.path / "output/a").exists()
    assert "embedded" not in both.sis("console", "-s", "-c", "print(tk.__file__)", "config/", env=UPSTREAM).stdout
    assert both.sis("status", "config/", env=UPSTREAM).stdout.endswith("1 finished\n")
    configure(both, recipe, b="Who(2)")
    both.run(env={"DIMFLOW_MANAGER": "embedded"})
    assert both.read("output/b").endswith("embedded/toolkit.py")


def test_the_exit_status_is_right_through_upstream(both):
    configure(both, bad="Write('fail')", good="Write('a')")
    for _ in range(2):  # The second time, upstream asks whether to clear the failed job.
        assert "1 of the targets are not finished" in both.run(status=1, env=UPSTREAM).stderr
    assert sorted(signs(both, "ran")) == ["a", "fail"]
    assert both.states() == {"bad": "error", "good": "finished"}
    write_config(both, "1 / 0")
    assert "ZeroDivisionError" in both.run(status=1, env=UPSTREAM).stderr


@pytest.mark.parametrize(("first", "second"), [({}, UPSTREAM), (UPSTREAM, {})], ids=["to_upstream", "from_upstream"])
def test_a_running_task_is_handed_over(both, first, second):
    configure(both, a="Write('a')", busy="Meet('pids', 'go')", b="Write(busy, a)")
    manager = both.start("manager", "-r", "config/", env=first)
    worker_pids(both, 1)
    wait_until(lambda: (both.path / "alias/a/finished").exists() and signs(both, "alias/busy/usage.run.1"), "a")
    manager.send_signal(signal.SIGKILL)
    manager.wait()
    configure(both, a="Write('a')", busy="Meet('pids', 'go')", b="Write(busy, a)", c="Write('c')")
    manager = both.start("manager", "-r", "config/", env=second)
    wait_until(lambda: "c" in signs(both, "ran"), "the second manager")
    both.write("go", "")
    both.finish(manager)
    assert len(signs(both, "pids")) == 1 and len(signs(both, "ran")) == 3


ODD_VALUES = """
    import array, collections, dataclasses, datetime, decimal, enum, fractions, functools, math, operator, pathlib, re
    import types, typing, uuid, numpy
    from sisyphus import tk
    from sisyphus.delayed_ops import *
    from sisyphus.hash import short_hash

    class Slotted:
        __slots__ = ("a", "unset", "__weakref__")
        def __init__(self): self.a = 1
        def method(self): pass
        @classmethod
        def of_class(cls): pass

    @dataclasses.dataclass(frozen=True, slots=True)
    class Frozen:
        a: int = 1

    Flag, Number = enum.Flag("Flag", "A B"), enum.IntEnum("Number", "A B")
    Pair, path = collections.namedtuple("Pair", "a b"), tk.Path("a", hash_overwrite=("x/output", "y"))

    VALUES = [
        Slotted(), Slotted().method, Slotted.of_class, Frozen(), Flag.A, Flag.A | Flag.B, Number.B, Flag, Pair(1, 2),
        "a".__add__, "a".upper, str.upper, len, math.sin, operator.itemgetter(1), functools.partial(max, 1, key=abs),
        collections.Counter("aab"), collections.defaultdict(list, a=[]), collections.deque([1]), range(3), slice(1),
        bytearray(b"a"), array.array("b"), ..., -0.0, math.nan, 2**200, "\\ud800", {1: "a", "1": 1.0, (): None},
        datetime.date(2020, 1, 1), datetime.timedelta(1), decimal.Decimal(1), fractions.Fraction(1, 3),
        uuid.UUID(int=1),
        re.compile("a"), types.SimpleNamespace(a=1), types.MappingProxyType({}), typing.Optional[int], list[int],
        pathlib.PurePath("a/b"), numpy.float64(1), numpy.float32, numpy.dtype("int32"), numpy.str_("a"), ValueError(1),
        {"key" * 2000: "value"}, path, path.join_right("z"), sorted([tk.Path("b"), path]), tk.Object(),
        tk.Variable("v"), path[1:], round(path), pow(path, 2, 3), 1 / path, path(1, a=2), path.function(max, 1),
        path.fallback(1),
        DelayedSlice([path]), DelayedJoin([path], ","), DelayedFunctionV2(max, (path,), {}), tk.Delayed([path]),
    ]

    def py():
        for value in VALUES:
            try:
                print("hash", type(value).__name__, short_hash(value))
            except Exception:
                print("hash", type(value).__name__, "refused")
"""


def test_odd_values_hash_alike(both):
    both.write("config/odd.py", ODD_VALUES)
    ours = both.sis("console", "-s", "config/odd.py").stderr
    theirs = bare_upstream(both, "console", "-s", "config/odd.py")
    assert re.findall("^hash .*", ours, re.MULTILINE) == re.findall("^hash .*", theirs, re.MULTILINE) != []


def test_the_shipped_configs_have_the_same_ids(both):
    shutil.copytree(CHECKOUT / "config", both.path / "config")
    both.env["SIS_AN4_DIR"] = "/corpora/an4"
    jobs = json.loads(both.sis("status", "--json", "config/").stdout)["jobs"]
    output = bare_upstream(both, "console", "-s", "-c", PRINT_IDS)
    assert output.splitlines()[-1].split() == sorted(job["id"] for job in jobs), output


@pytest.mark.slow
def test_the_demo_goes_from_upstream_to_ours_and_back(both):
    shutil.copytree(CHECKOUT / "config", both.path / "config")
    both.write("config/demo.py", re.sub(r"num_epochs=\d+", "num_epochs=2", both.read("config/demo.py")))
    jobs = json.loads(both.sis("status", "--json", "config/demo.py").stdout)["jobs"]

    def hold(kind):
        return [both.write(f"work/{job['id']}/hold", "") for job in jobs if f"/{kind}." in job["id"]]

    def logs():
        return {log: log.stat().st_mtime_ns for job in jobs for log in both.path.glob(f"work/{job['id']}/log.*")}

    training, scoring = hold("TrainJob"), hold("ScoreJob")
    output = bare_upstream(both, "manager", "-r", "config/demo.py")
    by_upstream = logs()
    assert by_upstream, output
    for marker in training:
        marker.unlink()
    both.run("config/demo.py", status=1)
    by_both = logs()
    assert by_both.items() > by_upstream.items()
    for marker in scoring:
        marker.unlink()
    output = bare_upstream(both, "manager", "-r")
    assert logs().items() > by_both.items(), output
    assert both.read("output/results.csv").count("\ndemo") >= 2
    assert started_jobs(both.run("config/demo.py")) == set()


@pytest.fixture
def with_i6_core(both, checkout):
    both.write("recipe/.keep", "")
    (both.path / "recipe/i6_core").symlink_to(checkout("I6_CORE_CHECKOUT"))
    return both


# Constructs each job class with a path for each argument that it requires, which many of them accept.
SURVEY = """
    import importlib, inspect, json, pathlib
    from sisyphus import Job, tk

    class File(tk.Path):
        __iter__ = None  # A job that takes it for a list would go on for ever in upstream.

    def py():
        modules, ids = [], {}
        for file in sorted(pathlib.Path("recipe/i6_core").glob("**/*.py")):
            name = ".".join(file.with_suffix("").parts[1:]).removesuffix(".__init__")
            if "sisyphus" not in file.read_text() or {"tests", "docs"} & set(file.parts):
                continue
            try:
                module = importlib.import_module(name)
            except ImportError as error:
                assert "sisyphus" not in str(error), error  # Only other packages may be missing.
                continue
            modules.append(name)
            for kind in vars(module).values():
                if inspect.isclass(kind) and issubclass(kind, Job) and kind.__module__ == name:
                    parameters = list(inspect.signature(kind.__init__).parameters.values())[1:]
                    required = [each.name for each in parameters if each.default is each.empty and each.kind in (1, 3)]
                    try:
                        job = kind(**{each: File(f"/{each}") for each in required})
                        ids[f"{name}.{kind.__name__}"] = [job.job_id(), sorted(map(str, job._sis_inputs))]
                    except Exception:
                        pass
        pathlib.Path("survey.json").write_text(json.dumps({"modules": modules, "ids": ids}))
"""


def test_i6_core_imports_and_gives_upstreams_ids(with_i6_core):
    setup = with_i6_core
    setup.write("config/survey.py", SURVEY)
    bare_upstream(setup, "console", "-s", "config/survey.py")
    theirs = json.loads(setup.read("survey.json"))
    (setup.path / "survey.json").unlink()
    setup.sis("console", "-s", "config/survey.py")
    ours = json.loads(setup.read("survey.json"))
    for name, survey in {"ours": ours, "upstream": theirs}.items():
        print(f"{name}: {len(survey['modules'])} modules, {len(survey['ids'])} job classes")
    assert set(ours["modules"]) >= set(theirs["modules"])  # Without Flask, upstream imports fewer.
    assert ours["ids"].items() >= theirs["ids"].items() and len(theirs["ids"]) > 50


def test_corpus_and_text_jobs_of_i6_core_run(with_i6_core):
    setup = with_i6_core
    segments = "".join(f'<segment name="{n}" start="{n}" end="{n + 1}"><orth>w{n} b</orth></segment>' for n in range(4))
    setup.write("corpus.xml", f'<corpus name="c"><recording name="r" audio="r.wav">{segments}</recording></corpus>')
    body = """
        from i6_core.corpus import CorpusToStmJob, CorpusToTxtJob, FilterCorpusBySegmentsJob, SegmentCorpusJob
        from i6_core.text import ConcatenateJob, HeadJob, PipelineJob

        corpus = tk.Path("corpus.xml")
        half = SegmentCorpusJob(corpus, 2).out_single_segment_files[2]
        text = CorpusToTxtJob(FilterCorpusBySegmentsJob(corpus, half).out_corpus).out_txt
        upper = PipelineJob(ConcatenateJob([text, text]).out, ["tr a-z A-Z"], mini_task=True).out
        tk.register_output("head", HeadJob(upper, num_lines=3).out)
        tk.register_output("stm", CorpusToStmJob(corpus).out_stm_path)
    """
    write_config(setup, body)
    assert len(started_jobs(setup.run())) == 7
    assert gzip.decompress((setup.path / "output/head").read_bytes()) == b"W2 B\nW3 B\nW2 B\n"
    assert "w3 b" in setup.read("output/stm")
    assert "All calculations are done" in bare_upstream(setup, "manager", "-r", "config/graph.py")


@pytest.mark.slow
@pytest.mark.parametrize("order", [("embedded", "upstream"), ("upstream", "embedded")], ids="_to_".join)
def test_either_manager_adopts_the_others_queued_task(site, both, cluster, order):
    wrap(site, "sbatch", 'real "$@"')
    configure(site, a="Write('a', rqmt={'sbatch_args': '--hold'})")
    first = site.start("manager", "-r", "config/", env={"DIMFLOW_MANAGER": order[0]})
    wait_until(lambda: submissions(site, "a"), "the submission")
    number = job_number(site, "a")
    first.kill()
    configure(site, a="Write('a', rqmt={'sbatch_args': '--hold'})", b="Write('b')")
    second = site.start("manager", "-r", "config/", env={"DIMFLOW_MANAGER": order[1]})
    wait_until(lambda: signs(site, "ran") == ["b"], "the second manager")
    cluster.run("scontrol", "release", number)
    site.finish(second)
    assert signs(site, "calls") == ["sbatch"] * 2 and site.read("output/a") == "a"
