"""The one table that holds the experiments of all the configs of a run."""

from collections.abc import Mapping

from sisyphus import tk

from dimflow.common.errors import ConfigError
from dimflow.jobs.scoring import ResultsTableJob, ScoreJob
from dimflow.speech.scoring.table import Row, format_csv, format_table, read_csv

_tables: dict[tuple[str, str], tk.Path] = {}  # by output prefix and experiment
_announced: set[tk.Path] = set()


def register_results(experiment: str, scores: Mapping[str, ScoreJob]) -> None:
    """Add an experiment's scores, by set, to `output/results.csv` and to the table printed at the end."""
    job = ResultsTableJob(experiment=experiment, counts=[(name, score.out_counts) for name, score in scores.items()])
    table = job.add_alias(f"{experiment}/results").out_csv
    key = tk.gs.ALIAS_AND_OUTPUT_SUBDIR, experiment
    if key in _tables:
        if _tables[key] != table:
            raise ConfigError(f'two different experiments are called "{experiment}"; give each a name of its own')
        return
    _tables[key] = table
    for name, score in scores.items():
        tk.register_output(f"{experiment}/{name}.alignments.txt", score.out_alignments)
    # No config knows that it is the last, so each experiment asks for the whole table. Whichever ends later
    # rewrites it, and one that fails does not take the others' rows with it.
    tk.register_report("results.csv", lambda: format_csv(_finished_rows()), required=table)
    tk.register_callback(_announce, table)


def _finished_rows() -> list[Row]:
    return [row for table in _tables.values() if table.available() for row in read_csv(table.get_path())]


def _announce(table: tk.Path) -> None:
    _announced.add(table)
    if _announced >= set(_tables.values()):
        print(f"\n{format_table(_finished_rows())}\n", flush=True)
