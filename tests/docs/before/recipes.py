from pathlib import Path

from sisyphus import tk

from dimflow.speech.corpus import write_corpus
from support.corpora import noise_corpus


def after():
    write_corpus("corpus.jsonl", noise_corpus(Path("audio")))
    job = globals()["HoursJob"](tk.Path("corpus.jsonl"))
    for task in job.tasks():
        getattr(job, task.name())()
    assert job.out_hours.get() == 3 / 3600
