"""The real `sis` command on graphs of trivial jobs."""

import os
import signal

import pytest

from support.sis import started_jobs, wait_until

RECIPE = """
    import os, time
    from sisyphus import Job, Task, gs

    class Write(Job):
        def __init__(self, text, after=None):
            self.text, self.after, self.out = text, after, self.output_path("out")

        def run(self):
            if self.text == "fail":
                print("last words")
                raise ValueError("no good")
            with open(self.out.get_path(), "w") as file:
                file.write((open(self.after.get_path()).read() if self.after else "") + self.text)

    class Meet(Job):
        '''Leaves a sign, and waits for another.'''

        def __init__(self, mine, other, resume=None):
            self.mine, self.other, self.resume, self.out = mine, other, resume, self.output_path("out")

        def tasks(self):
            yield Task("run", resume=self.resume)

        def run(self):
            open(self.out.get_path(), "w").close()
            with open(os.path.join(gs.BASE_DIR, self.mine), "a") as file:
                print(os.getpid(), file=file)
            while not os.path.exists(os.path.join(gs.BASE_DIR, self.other)):
                time.sleep(0.02)
"""


def configure(setup, **jobs):
    setup.write("recipe/toys.py", RECIPE)
    lines = [
        f'    tk.register_output("{name}", ({name} := {job}.add_alias("{name}").out))' for name, job in jobs.items()
    ]
    setup.write("config/graph.py", "\n".join(["from sisyphus import tk", "from toys import *", "def py():", *lines]))


def worker_pids(setup, count):
    def pids():
        lines = setup.read("pids").split() if (setup.path / "pids").exists() else []
        return len(lines) == count and list(map(int, lines))

    return wait_until(pids, "a worker to start")


def test_a_chain_runs_once_in_sisyphus_layout(setup):
    configure(setup, a="Write('a')", b="Write('b', a)")
    assert setup.states() == {"a": "runnable", "b": "waiting"}
    assert not (setup.path / "work").exists()
    assert started_jobs(setup.run()) == {"a", "b"}
    assert setup.read("output/b") == "ab"
    folder = (setup.path / "alias/a").resolve()
    assert folder.parent == setup.path / "work/toys"
    assert {"finished", "finished.run.1", "info", "job.save", "log.run.1", "output"} <= set(os.listdir(folder))
    assert started_jobs(setup.run()) == set()


def test_independent_jobs_run_side_by_side(setup):
    configure(setup, a="Meet('a', 'b')", b="Meet('b', 'a')")
    assert started_jobs(setup.run()) == {"a", "b"}


def test_a_failed_job_shows_its_log_and_lets_the_others_finish(setup):
    configure(setup, bad="Write('fail')", after="Write('x', bad)", other="Write('y')")
    errors = setup.run(status=1).stderr
    assert "bad failed" in errors and "| last words" in errors and "| ValueError: no good" in errors
    assert setup.states() == {"bad": "error", "after": "waiting", "other": "finished"}


def test_a_missing_input_is_named(setup):
    configure(setup, a="Write('a', tk.Path('/no/such/file'))")
    assert "a needs /no/such/file, which is missing" in setup.run(status=1).stderr


def test_a_killed_job_never_looks_finished(setup):
    configure(setup, a="Meet('pids', 'go')")
    manager = setup.start("manager", "-r", "config/")
    os.kill(*worker_pids(setup, 1), signal.SIGKILL)
    assert "interrupted and cannot resume" in manager.communicate()[1] and manager.returncode == 1
    assert setup.states() == {"a": "interrupted_not_resumable"}
    assert not (setup.path / "output/a").exists()
    setup.write("go", "")
    assert started_jobs(setup.sis("manager", "-r", "-cio", "config/")) == {"a"}


def test_a_killed_job_resumes_if_it_can(setup):
    configure(setup, a="Meet('pids', 'go', resume='run')")
    manager = setup.start("manager", "-r", "config/")
    os.kill(*worker_pids(setup, 1), signal.SIGKILL)
    worker_pids(setup, 2)
    setup.write("go", "")
    assert manager.wait() == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_next_manager_adopts_a_running_job(setup, number):
    configure(setup, a="Meet('pids', 'go')", b="Write('b', a)")
    first = setup.start("manager", "-r", "config/")
    pids = worker_pids(setup, 1)
    first.send_signal(number)
    assert first.wait() != 0
    assert setup.states() == {"a": "running", "b": "waiting"}
    second = setup.start("manager", "-r", "config/")
    setup.write("go", "")
    assert second.wait() == 0
    assert worker_pids(setup, 1) == pids


def test_a_misspelt_config_gets_the_near_miss(setup):
    configure(setup, a="Write('a')")
    assert 'did you mean "config/graph.py"' in setup.run("config/grahp.py", status=1).stderr
