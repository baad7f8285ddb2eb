"""Whole networks, which read the features "data" and learn the labels "classes".

The class after the last label is their blank, and their start and end of a sequence.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from dimflow.engine.deferred import loops, ops, tf
from dimflow.engine.dims import Dim, FeatureDim
from dimflow.engine.modules.basic import LSTM, Linear, dropout
from dimflow.engine.modules.transformer import TransformerDecoder
from dimflow.engine.network import Loss, NetworkOutput

if TYPE_CHECKING:
    from dimflow.engine.loops import Step
    from dimflow.engine.scope import Scope
    from dimflow.engine.tensor import Tensor

_DECODER = TransformerDecoder()


class Encoder(Protocol):
    def __call__(self, scope: Scope, x: Tensor, time: Dim) -> tuple[Tensor, Dim]: ...


def mean_loss(values: Tensor, labels: Tensor, scale: float = 1.0) -> Loss:
    """The sum of the real `values`, for each label of the batch."""
    return Loss(ops.batch_total(values), ops.batch_total(labels.map(tf.ones_like)), scale, normalized=True)


def _encode(encoder: Encoder, scope: Scope, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Dim, Dim]:
    """The encoding, its time, and the classes."""
    features = inputs["data"]
    return *encoder(scope.child("encoder"), features, features.inner_dims[0]), scope.classes("classes") + 1


def _ctc_loss(logits: Tensor, time: Dim, labels: Tensor, scale: float = 1.0) -> Loss:
    values = ops.ctc_loss(logits, labels, time=time, classes=logits.feature_dim, label_time=labels.inner_dims[0])
    return mean_loss(values, labels, scale)


def _auxiliary_ctc(
    scope: Scope, encoded: Tensor, time: Dim, labels: Tensor, classes: Dim, scale: float
) -> dict[str, Loss]:
    return {"ctc": _ctc_loss(Linear(classes)(scope.child("ctc"), encoded), time, labels, scale)} if scale else {}


def _padded(labels: Tensor, classes: Dim, left: int, right: int) -> tuple[Tensor, Dim]:
    ops.check_labels(labels)
    return ops.pad(labels.as_indices(classes), labels.inner_dims[0], left, right, value=classes.static_size - 1)


@dataclass(frozen=True)
class CtcModel:
    """Its output is the probability of each class in each frame, and in search the best class of each, collapsed."""

    encoder: Encoder

    def __call__(self, scope: Scope, inputs: Mapping[str, Tensor], *, with_losses: bool) -> NetworkOutput:
        encoded, time, classes = _encode(self.encoder, scope, inputs)
        logits = Linear(classes)(scope.child("ctc"), encoded)
        if scope.search:
            return NetworkOutput(ops.ctc_greedy_search(logits, time=time, classes=classes)[0])
        losses = {"ctc": _ctc_loss(logits, time, inputs["classes"])} if with_losses else {}
        return NetworkOutput(ops.softmax(logits, classes), logits, losses=losses)


@dataclass(frozen=True)
class AttentionModel:
    """An encoder and a decoder that attends to it. Search finds at most one label for each encoded frame."""

    encoder: Encoder
    decoder: TransformerDecoder = _DECODER
    ctc_scale: float = 0.3
    label_smoothing: float = 0.1
    beam_size: int = 8

    def __call__(self, scope: Scope, inputs: Mapping[str, Tensor], *, with_losses: bool) -> NetworkOutput:
        encoded, time, classes = _encode(self.encoder, scope, inputs)
        decoder = scope.child("decoder")
        memories = self.decoder.memorize(decoder, encoded, time)
        if scope.search:
            found = loops.beam_search(
                lambda step, label: ops.log_softmax(self.decoder(decoder, label, step, memories), classes),
                classes=classes,
                beam_size=self.beam_size,
                max_length=encoded.axis(time).sizes(),
                eos=classes.static_size - 1,
            )
            return NetworkOutput(found.labels, scores=found.scores)
        labels = inputs["classes"]
        (previous, steps), (wanted, _) = _padded(labels, classes, 1, 0), _padded(labels, classes, 0, 1)
        logits = self.decoder(decoder, previous, steps, memories)
        if not with_losses:
            return NetworkOutput(ops.softmax(logits, classes), logits)
        values = ops.cross_entropy(ops.log_softmax(logits, classes), wanted, classes, smoothing=self.label_smoothing)
        losses = {
            "output": mean_loss(values, wanted),
            **_auxiliary_ctc(scope, encoded, time, labels, classes, self.ctc_scale),
        }
        return NetworkOutput(ops.softmax(logits, classes), logits, losses=losses)


@dataclass(frozen=True)
class TransducerModel:
    """An encoder, an LSTM over the labels so far, and a layer that joins the two."""

    encoder: Encoder
    predictor_width: int = 128
    joint_width: int = 128
    predictor_dropout: float = 0.1
    ctc_scale: float = 0.3
    beam_size: int = 8

    def __call__(self, scope: Scope, inputs: Mapping[str, Tensor], *, with_losses: bool) -> NetworkOutput:
        encoded, time, classes = _encode(self.encoder, scope, inputs)
        joint = Linear(FeatureDim("joint", self.joint_width))
        frames = joint(scope.child("joint/encoder"), encoded)

        def predict(along: Dim | Step, label: Tensor) -> Tensor:
            state = LSTM(FeatureDim("predictor", self.predictor_width))(scope.child("predictor"), label, along)
            return joint(
                scope.child("joint/predictor"), dropout(scope.child("predictor"), state, self.predictor_dropout)
            )

        def join(frame: Tensor, prediction: Tensor) -> Tensor:
            return Linear(classes)(scope.child("joint/output"), ops.activate(frame + prediction, "tanh"))

        if scope.search:
            found = loops.transducer_search(predict, join, frames, time=time, classes=classes, beam_size=self.beam_size)
            return NetworkOutput(found.labels, scores=found.scores)
        labels = inputs["classes"]
        previous, steps = _padded(labels, classes, 1, 0)
        logits = join(frames, predict(steps, previous))
        if not with_losses:
            return NetworkOutput(ops.softmax(logits, classes), logits)
        values = ops.transducer_loss(logits, labels, time=time, classes=classes, label_time=labels.inner_dims[0])
        losses = {
            "output": mean_loss(values, labels),
            **_auxiliary_ctc(scope, encoded, time, labels, classes, self.ctc_scale),
        }
        return NetworkOutput(ops.softmax(logits, classes), logits, losses=losses)
