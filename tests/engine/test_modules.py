import pickle
import subprocess
import sys

import numpy as np
import pytest

from dimflow.engine import FeatureDim, SpatialDim, loops, modules, ops
from support.networks import Runner, assert_gradients, real_values
from support.tensors import TIME, assert_sequences, batched, random_sequences, unbatched

FEATURE, LABELS, LABEL_TIME = FeatureDim("feature", 8), FeatureDim("labels", 3), SpatialDim("label_time")
POSITIONS = ["none", "relative", "rotary"]
SMALL = {"width": 8, "blocks": 1, "heads": 2, "expansion": 1}
ENCODER = modules.ConformerEncoder(**SMALL, kernel=3, channels=2, halvings=1)
MODELS = {
    "ctc": modules.CtcModel(
        modules.ConformerEncoder(**SMALL, channels=2, positions="relative", conv_norm=modules.BatchNorm())
    ),
    "attention": modules.AttentionModel(ENCODER, modules.TransformerDecoder(**SMALL), beam_size=2),
    "transducer": modules.TransducerModel(ENCODER, predictor_width=4, joint_width=4, beam_size=2),
}


def make_inputs(rows=range(3)):
    features, labels = random_sequences([9, 0, 3], 8), [np.array(each, np.int32) for each in ([2, 0], [], [1])]
    return {
        "data": batched([features[row] for row in rows], FEATURE),
        "classes": batched([labels[row] for row in rows], time=LABEL_TIME, sparse_dim=LABELS),
    }


def scope_for(inputs):
    return Runner({}, inputs).scope()


@pytest.mark.parametrize("search", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_a_sequence_what_it_gives_it_alone(name, search):
    runner = Runner(MODELS[name], make_inputs())
    together = runner(make_inputs(), with_losses=not search, search=search)
    alone = [runner(make_inputs([row]), with_losses=not search, search=search) for row in range(3)]
    assert_sequences(real_values(together.output, 3), [real_values(each.output, 1)[0] for each in alone], 1e-4)
    assert bool(together.losses) != search
    for key, loss in together.losses.items():
        assert float(loss.total) == pytest.approx(sum(float(each.losses[key].total) for each in alone), rel=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_nan_in_the_padding_reaches_no_gradient_in_training(name):
    inputs = make_inputs()
    runner = Runner(MODELS[name], inputs)
    _, found = runner.with_gradients(inputs, with_losses=True, training=True)
    clean = inputs | {
        "data": ops.Tensor(inputs["data"].with_padding(0).raw, inputs["data"].dims, inputs["data"].lengths)
    }
    assert_gradients(found, runner.with_gradients(clean, with_losses=True, training=True)[1])


@pytest.mark.parametrize("positions", POSITIONS)
def test_the_decoders_steps_equal_its_whole_sequence_form(positions):
    inputs, decoder = make_inputs(), modules.TransformerDecoder(**SMALL, positions=positions)
    scope = scope_for(inputs)
    memories = decoder.memorize(scope, inputs["data"], TIME)
    _, stepwise = loops.scan(
        lambda step, _, frames: ({}, {"y": decoder(scope, frames["x"], step, memories)}),
        {},
        {"x": inputs["classes"]},
        time=LABEL_TIME,
    )
    assert_sequences(unbatched(stepwise["y"]), unbatched(decoder(scope, inputs["classes"], LABEL_TIME, memories)), 1e-4)


def test_rotary_products_depend_on_the_distance_alone():
    query, key = (ops.Tensor(each, (FEATURE,)) for each in random_sequences([8, 8]))

    def product(here, there):
        return float(
            ops.dot(
                ops.rotate(query, ops.scalar(here), FEATURE), ops.rotate(key, ops.scalar(there), FEATURE), [FEATURE]
            ).raw
        )

    assert product(5, 2) == pytest.approx(product(13, 10), abs=1e-5)
    assert product(5, 2) != pytest.approx(product(5, 3), abs=1e-2)


def test_rms_norm():
    inputs = make_inputs()
    runner = Runner({}, inputs)
    result = modules.RMSNorm(epsilon=0.1)(runner.scope(), inputs["data"])
    expected = [
        x / np.sqrt((x * x).mean(1, keepdims=True) + 0.1) * runner.parameters["scale"].numpy()
        for x in unbatched(inputs["data"])
    ]
    assert_sequences(unbatched(result), expected)


def test_a_model_is_loaded_and_hashed_without_tensorflow():
    code = (
        "import pickle, sys; from dimflow.jobs.training import TrainJob;"
        "ids = {TrainJob(config={'network': each}, num_epochs=1).job_id() for each in pickle.load(sys.stdin.buffer)};"
        "print(len(ids), 'tensorflow' in sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps([*MODELS.values()]), capture_output=True, check=True
    )
    assert result.stdout.split() == [b"3", b"False"]
