"""Graphs of trivial jobs. They use only Sisyphus's public API, so they run under both managers."""

import ast
import textwrap

from support.sis import wait_until

RECIPE = '''
import os, subprocess, time
from sisyphus import Job, Task, gs, tk

def base(name):
    return os.path.join(gs.BASE_DIR, name)

def sign(name, text=None):
    with open(base(name), "a") as file:
        print(os.getpid() if text is None else text, file=file)

def wait_for(name):
    while not os.path.exists(base(name)):
        time.sleep(0.02)

def read(path):
    with open(path) as file:
        return file.read()

def write(path, text):
    with open(path, "w") as file:
        file.write(str(text))

class Write(Job):
    def __init__(self, text, after=None, rqmt=None):
        self.text, self.after, self.rqmt, self.out = text, after, rqmt, self.output_path("out")

    @classmethod
    def hash(cls, arguments):
        return super().hash({name: value for name, value in arguments.items() if name != "rqmt"})

    def tasks(self):
        yield Task("run", resume="run", rqmt=self.rqmt)

    def run(self):
        sign("ran", self.text)
        if self.text == "fail":
            print("last words")
            raise ValueError("no good")
        write(self.out, (read(self.after) if self.after else "") + str(self.text))

class Meet(Job):
    """Leaves a sign, and waits for another."""

    def __init__(self, mine, other, resume=None, rqmt=None):
        self.mine, self.other, self.resume, self.rqmt, self.out = mine, other, resume, rqmt, self.output_path("out")

    def tasks(self):
        yield Task("run", resume=self.resume, rqmt=self.rqmt)

    def run(self):
        write(self.out, os.environ.get("CUDA_VISIBLE_DEVICES", ""))
        sign(self.mine)
        wait_for(self.other)

class Toy(Job):
    """A base for jobs with the one output `out`."""

    def __init__(self, argument=None):
        self.argument, self.out = argument, self.output_path("out")
'''


def configure(setup, recipe="", /, **jobs):
    """Each keyword names a job, its alias and its output, and stands for that output in the later ones."""
    lines = [
        f'{name} = {job}.add_alias("{name}").out; tk.register_output("{name}", {name})' for name, job in jobs.items()
    ]
    write_config(setup, "\n".join(lines), recipe)


def write_config(setup, body, recipe="", *, is_async=False):
    setup.write("recipe/toys.py", RECIPE + textwrap.dedent(recipe))
    head = f"from toys import *\n{'async ' * is_async}def py():\n"
    setup.write("config/graph.py", head + textwrap.indent(textwrap.dedent(body), "    "))


def signs(setup, name):
    return setup.read(name).splitlines() if (setup.path / name).exists() else []


def worker_pids(setup, count, name="pids"):
    """Wait until so many workers have signed."""
    return wait_until(lambda: len(lines := signs(setup, name)) == count and list(map(int, lines)), "a worker to start")


def submissions(setup, alias, task="run"):
    return [ast.literal_eval(line)[1] for line in signs(setup, f"alias/{alias}/submit_log.{task}")]
