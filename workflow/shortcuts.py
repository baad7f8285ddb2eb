"""Removing jobs with all that follows them, and taking over the jobs of other setups."""

import os
import shutil
from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import Any

from sisyphus import Job, gs, tk
from sisyphus.graph import with_descendants
from sisyphus.job_path import AbstractPath

from dimflow.common.errors import ConfigError, DimflowError, InputError
from dimflow.common.files import scratch_name
from dimflow.common.options import choose
from dimflow.workflow.archiver import is_our_own
from dimflow.workflow.cleaning import is_in_use, remove_folders
from dimflow.workflow.survey import engine_if_known, load_graph
from dimflow.workflow.wording import count, display_name, some_of
from dimflow.workflow.workspace import JobFolder


def remove(arguments: Namespace) -> int:
    if "" in (*arguments.job, *arguments.path):
        raise ConfigError("nothing was removed, since an empty --job or --path would match every job")
    load_graph(arguments.configs)
    paths = [path for pattern in arguments.path for path in tk.find_path(pattern)]
    remove_with_descendants([*arguments.job, *paths], "remove" if arguments.remove else "dryrun")
    return 0


def remove_with_descendants(chosen: Iterable[Any], mode: str) -> None:
    """`chosen` holds jobs, parts of their names, and paths, which stand for the jobs that write or read them."""
    choose("mode", mode, dict.fromkeys(["dryrun", "move", "remove"]))
    jobs = tk.sis_graph.jobs()
    seeds: list[Job] = []
    for item in chosen:
        if isinstance(item, AbstractPath):
            seeds += [item.creator] if item.creator else [job for job in jobs if item in job._sis_inputs]
        else:
            seeds += tk.find_job(item) if isinstance(item, str) else [item]
    if not seeds:
        raise ConfigError("no job of the graph matches")
    doomed = [job for job in reversed(with_descendants(seeds, jobs)) if os.path.lexists(job._sis_folder().path)]
    if foreign := [display_name(job) for job in doomed if not is_our_own(os.path.dirname(job._sis_folder().path))]:
        raise DimflowError(f"nothing was removed, since this lies in another setup: {some_of(foreign)}")
    engine = engine_if_known()
    if running := [display_name(job) for job in doomed if is_in_use(job._sis_folder(), engine)]:
        raise DimflowError(f"nothing was removed, since this is still running: {some_of(running)}")
    if mode == "move":
        for job in doomed:
            print(f"moved {display_name(job)} to {os.path.relpath(job._sis_folder().clear(), gs.BASE_DIR)}")
    else:
        remove_folders([job._sis_folder() for job in doomed], engine, for_real=mode == "remove")
    for job in doomed:
        job._sis_is_finished = False


def import_from_dir(arguments: Namespace) -> int:
    load_graph(arguments.configs)
    import_jobs(arguments.dir, arguments.mode)
    return 0


def import_jobs(work_folders: Sequence[str], mode: str) -> None:
    copy = choose("mode", mode, {"dryrun": None, "symlink": None, "hardlink": os.link, "copy": shutil.copy2})
    if wrong := [folder for folder in work_folders if not os.path.isdir(folder)]:
        raise InputError(f"{wrong[0]} is not a folder")
    found = 0
    for job in tk.sis_graph.jobs():
        ours = job._sis_folder()
        theirs = (JobFolder(os.path.realpath(os.path.join(work, job.job_id()))) for work in work_folders)
        if os.path.lexists(ours.path) or not (source := next((each for each in theirs if each.is_finished()), None)):
            continue
        found += 1
        print(f"{display_name(job)}: {source.path}")
        if mode != "dryrun":
            scratch = scratch_name(ours.path)
            scratch.parent.mkdir(parents=True, exist_ok=True)
            if copy:
                shutil.copytree(source.path, scratch, symlinks=True, copy_function=copy)
            else:
                scratch.symlink_to(source.path)
            scratch.rename(ours.path)
    hint = "; choose the mode symlink, hardlink or copy to import them"
    print(
        f"Found {count(found, 'job')}{hint * bool(found)}." if mode == "dryrun" else f"Imported {count(found, 'job')}."
    )
