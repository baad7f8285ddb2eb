"""Looking at jobs. Nothing here changes a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sisyphus import Job, Task, gs
from sisyphus.engine import Engine
from sisyphus.job_path import AbstractPath

from dimflow.workflow.liveness import is_alive
from dimflow.workflow.planner import Evidence, State, fruitless_submissions, joint_state, task_state
from dimflow.workflow.workspace import TaskFiles


@dataclass(frozen=True)
class JobStatus:
    """A job's state, with the input that it waits for or the first task that is not finished."""

    job: Job
    state: State
    awaited: AbstractPath | None = None
    task: Task | None = None
    task_states: Mapping[TaskFiles, State] = field(default_factory=dict)

    def files_in(self, *states: State) -> list[TaskFiles]:
        return [files for files, state in self.task_states.items() if state in states]


def observe(job: Job, engine: Engine | None = None) -> JobStatus:
    if job._sis_finished():
        return JobStatus(job, State.FINISHED)
    if unavailable := [path for path in job._sis_inputs if not path.available()]:
        outside = next((path for path in unavailable if path.creator is None), None)
        return (
            JobStatus(job, State.INPUT_MISSING, outside) if outside else JobStatus(job, State.WAITING, unavailable[0])
        )
    for task in job._sis_tasks():
        all_files = [TaskFiles(job._sis_folder(), task.name(), task_id) for task_id in task.task_ids()]
        states = {files: observe_task(job, task, files, engine) for files in all_files}
        if (state := joint_state(states.values())) != State.FINISHED:
            return JobStatus(job, state, task=task, task_states=states)
    return JobStatus(job, State.FINISHED)


def observe_task(job: Job, task: Task, files: TaskFiles, engine: Engine | None) -> State:
    if files.is_finished():
        return State.FINISHED
    # Life is checked before the markers: the other way round, a worker that ends in between would look interrupted.
    started = files.was_started()
    alive = (engine and engine.get_used_engine(task.rqmt().get("engine")).is_active(files)) or is_alive(files)
    history = files.folder.submissions(files.task).get(files.task_id, []) if started and not alive else []
    evidence = Evidence(
        finished=files.is_finished(),
        failed=files.has_failed(),
        alive=alive,
        started=started,
        resumable=task.resumeable(),
        fruitless_submissions=fruitless_submissions(history, job.completed_fraction()) if history else 0,
    )
    return task_state(evidence, max_retries=gs.MAX_SUBMIT_RETRIES)
