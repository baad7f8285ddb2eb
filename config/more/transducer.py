"""A Conformer transducer on the demo's synthetic digits, as a model made of modules."""

from dimflow.engine.modules import ConformerEncoder, TransducerModel
from dimflow.recipe.beam_search import recognize_with_beam
from dimflow.recipe.corpora import synthetic_digits
from dimflow.recipe.steps import prepare_data, train_model


def py() -> None:
    data = prepare_data("transducer", synthetic_digits(), ctc_subsampling=4)
    encoder = ConformerEncoder(width=64, blocks=2, heads=2, kernel=15, expansion=2, channels=16)
    network = TransducerModel(encoder, predictor_width=32, joint_width=64)
    model = train_model("transducer", data, network=network, num_epochs=40, learning_rate=3e-3)
    recognize_with_beam("transducer", model, data, beam_size=4)
