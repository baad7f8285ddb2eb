"""From audio to word error rates through the real `sis`, on a tiny synthetic corpus."""

import csv

import pytest

from support.sis import Setup, started_jobs

CONFIG = """
    from dimflow.jobs.corpus import SynthesizeDigitsJob
    from dimflow.recipe.corpora import Corpora
    from dimflow.recipe.ctc import ctc_experiment
    from dimflow.recipe.models import convolutional_ctc_network

    def digits(count, seed):
        return SynthesizeDigitsJob(voices=["m1", "m3"], utterances_per_voice=count, seed=seed).out_corpus

    def py():
        network = convolutional_ctc_network(channels=8, width=64, blocks=2, kernel=7, dropout=0.0)
        network["encoder"]["class"] = "{last_class}"
        ctc_experiment(
            "tiny",
            Corpora(train=digits(150, 0), dev=digits(10, 1), test=digits(10, 2)),
            network=network,
            num_epochs=14,
            learning_rate={learning_rate},
            blank_penalty={blank_penalty},
            spec_augment=None,
        )
"""
SEARCH_AND_LATER = {"tiny/search/dev", "tiny/search/test", "tiny/score/dev", "tiny/score/test", "tiny/results"}


def configure(setup, learning_rate=5e-3, blank_penalty=0.0, last_class="layer_norm"):
    text = CONFIG.format(learning_rate=learning_rate, blank_penalty=blank_penalty, last_class=last_class)
    setup.write("config/tiny.py", text)


def unfinished(setup):
    return {name for name, state in setup.states().items() if state != "finished"}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    with Setup(tmp_path_factory.mktemp("end_to_end") / "with space") as setup:
        configure(setup)
        yield setup, setup.run()


@pytest.fixture
def finished(first_run):
    configure(first_run[0])
    return first_run[0]


def test_the_table_shows_a_low_error_rate(first_run):
    setup, result = first_run
    rows = list(csv.DictReader(setup.read("output/results.csv").splitlines()))
    assert [(row["experiment"], row["set"]) for row in rows] == [("tiny", "dev"), ("tiny", "test")]
    for row in rows:
        assert float(row["wer"]) <= 15
        assert list(row.values()) in [line.split() for line in result.stdout.splitlines()]


def test_training_uses_the_cores_it_was_given(first_run):
    from dimflow.common.machine import usable_cores

    assert f"runs on {min(usable_cores(), 2)} thread" in first_run[0].read("alias/tiny/train/log.run.1")


def test_a_second_run_computes_nothing_and_shows_the_table(finished):
    result = finished.run()
    assert started_jobs(result) == set() and "WER %" in result.stdout


def test_another_learning_rate_repeats_training_and_what_follows(finished):
    configure(finished, learning_rate=1e-3)
    assert unfinished(finished) == {"tiny/train", *SEARCH_AND_LATER}


def test_another_search_option_keeps_the_model(finished):
    configure(finished, blank_penalty=0.5)
    assert unfinished(finished) == SEARCH_AND_LATER


def test_a_mistake_in_the_network_is_reported_without_a_traceback(finished):
    configure(finished, last_class="layer_nrom")
    errors = finished.run(status=1).stderr
    assert 'layer "encoder": unknown layer class "layer_nrom"; did you mean "layer_norm"?' in errors
    assert "Traceback" not in errors and len(errors.splitlines()) <= 6
