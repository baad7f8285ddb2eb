import dataclasses
import functools

import pytest

from dimflow.common.errors import ConfigError
from dimflow.engine import FeatureDim, SpatialDim
from dimflow.engine.dims import automatic_dim
from dimflow.jobs.base import Resources
from dimflow.jobs.training import TrainJob
from dimflow.speech.augmentation import SpecAugment


def job_id(value, **options):
    return TrainJob(config={"key": value}, num_epochs=1, **options).job_id()


def test_resources_and_defaults_stay_out():
    assert job_id(1) == job_id(1, resources=Resources(gpu=1)) == job_id(1, keep_epochs=[])


def test_lists_equal_tuples():
    assert job_id([1, (2, 3)]) == job_id((1, [2, 3])) == job_id([1, range(2, 4)])


def test_the_members_of_a_set_count_as_other_values_do():
    assert job_id({automatic_dim("time"), (2, 3)}) == job_id({range(2, 4), SpatialDim("time")}) != job_id({(2, 3)})


def test_what_changes_a_result_changes_the_id():
    time = SpatialDim("time")
    values = [time, SpatialDim("steps"), time + 1, FeatureDim("time", 3), SpecAugment(), SpecAugment(time_masks=3)]
    values += [dataclasses.replace, functools.partial(dataclasses.replace, size=1)]
    assert len(set(map(job_id, values))) == len(values)


def test_a_lambda_is_refused_with_the_fix():
    with pytest.raises(ConfigError, match=r"config\['key'\] is .*<lambda>.*functools\.partial"):
        job_id(lambda: 1)
