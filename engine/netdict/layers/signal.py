"""Layers for sampled signals and their spectra."""

from collections.abc import Sequence

from dimflow.engine import ops
from dimflow.engine.dims import Dim
from dimflow.engine.netdict.axes import AxesRef
from dimflow.engine.netdict.layer_scope import LayerScope
from dimflow.engine.netdict.registry import layer
from dimflow.engine.tensor import Axis, Tensor


@layer("stft")
def stft(
    scope: LayerScope,
    source: Tensor,
    *,
    frame_shift: int,
    frame_size: int,
    fft_size: int | None = None,
    in_spatial_dims: AxesRef = "T",
    out_spatial_dims: Sequence[Dim] | None = None,
    use_time_mask: bool = False,
) -> Tensor:
    """The complex spectrum of each whole frame, under a Hann window. `use_time_mask` changes no result here."""
    size, time = fft_size or frame_size, scope.dim(source, in_spatial_dims)
    for channel in (dim for dim in scope.dims(source, "F?") if dim != time):
        source = ops.squeeze(source, channel)
    bins = scope.new_dim("bins", size // 2 + 1, "feature")
    x, frames = ops.stft(source, time, frame_size=frame_size, frame_shift=frame_shift, fft_size=size, bins=bins)
    return scope.declare_all(x, [frames], out_spatial_dims)


@layer("istft")
def istft(
    scope: LayerScope,
    source: Tensor,
    *,
    frame_shift: int,
    frame_size: int,
    fft_size: int | None = None,
    in_spatial_dims: AxesRef = "T",
    out_spatial_dims: Sequence[Dim] | None = None,
    use_time_mask: bool = False,
) -> Tensor:
    """The inverse of "stft", with one feature. `use_time_mask` changes no result here."""
    time, bins = scope.dim(source, in_spatial_dims), scope.in_dim(source)
    x, samples = ops.istft(
        source, time, frame_size=frame_size, frame_shift=frame_shift, fft_size=fft_size or frame_size, bins=bins
    )
    return scope.declare_all(
        ops.insert_axis(x, Axis.static(scope.new_dim("out", 1, "feature"))), [samples], out_spatial_dims
    )


@layer("mel_filterbank")
def mel_filterbank(
    scope: LayerScope,
    source: Tensor,
    *,
    sampling_rate: float = 16_000,
    fft_size: int = 1024,
    nr_of_filters: int = 80,
    f_min: float | None = None,
    f_max: float | None = None,
) -> Tensor:
    """Sum a spectrum under triangular filters that are evenly spaced on the mel scale."""
    bins, bands = scope.in_dim(source), scope.new_dim("out", nr_of_filters, "feature")
    return ops.mel_filterbank(
        source, bins=bins, bands=bands, sample_rate=sampling_rate, fft_size=fft_size, low=f_min or 0, high=f_max
    )
