"""Time a whole-sequence LSTM, forward and backward, against TensorFlow's fused kernel."""

import statistics
import time

from dimflow.engine.runtime import start_tensorflow

FRAMES, ROWS, INPUTS, UNITS = 300, 16, 512, 256
ROUNDS = 15


def main() -> None:
    start_tensorflow()
    import tensorflow as tf

    from dimflow.engine.recurrent.lstm import lstm_sequence

    x, zeros = tf.random.normal([FRAMES, ROWS, INPUTS]), tf.zeros([ROWS, UNITS])
    kernel = tf.random.normal([INPUTS + UNITS, 4 * UNITS], stddev=0.03)

    def ours(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        projected = tf.reshape(tf.reshape(x, [-1, INPUTS]) @ kernel[:INPUTS], [FRAMES, ROWS, -1])
        return lstm_sequence(projected, kernel[INPUTS:], zeros, zeros, "ifgo")[1]

    def fused(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        peepholes = dict.fromkeys(("wci", "wcf", "wco"), zeros[0])
        options = {"cs_prev": zeros, "h_prev": zeros, "b": tf.zeros([4 * UNITS]), **peepholes}
        return tf.raw_ops.BlockLSTMV2(seq_len_max=tf.constant(FRAMES, tf.int64), x=x, w=kernel, **options).h

    steps = {
        each.__name__: tf.function(
            lambda x, kernel, each=each: tf.gradients(tf.nn.l2_loss(each(x, kernel)), [x, kernel])
        )
        for each in (ours, fused)
    }
    tf.debugging.assert_near(ours(x, kernel), fused(x, kernel), atol=1e-4)
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(ROUNDS):
        for name, step in steps.items():
            started = time.perf_counter()
            step(x, kernel)
            times[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(each) for name, each in times.items()}
    print(*(f"{name} {1000 * seconds:.0f} ms" for name, seconds in medians.items()), sep=", ", end=": ")
    print(f"{medians['fused'] / medians['ours']:.2f} times as fast")


if __name__ == "__main__":
    main()
