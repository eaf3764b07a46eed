"""The shares that are left once the noise among repeats is taken out."""

import numpy as np
import xarray as xr
from PIL import Image, ImageDraw, ImageFont

from repscope.presentation.recordings import Recording
from repscope.variance.layout import Layout


def with_signal(result: xr.Dataset, layout: Layout) -> xr.Dataset:
    """For a model, where images share a cell: all that differs among those counts as noise."""
    if "repeats" not in result or layout.filled == layout.images or layout.factors == 1:
        return result
    # What repeats add to the residual is this noise times their own degrees of freedom.
    signal = _signal(result["share"], layout, result["repeats"] / (layout.images - layout.filled))
    return result.assign(signal_share=_shares(signal), reliability=signal.sum("term", skipna=False))


def of_recording(
    result: xr.Dataset, layout: Layout, recording: Recording, normalized: bool
) -> xr.Dataset:
    """The result for a recording's means, with its own names, and its noise if that is known."""
    labels = result["level_label"].data
    side = result["thumbnail"].shape[1]
    result["thumbnail"].data = np.array([_written(label, side) for label in labels])
    if recording.units and recording.units != list(map(str, range(len(recording.units)))):
        result["unit_name"] = (("layer", "unit"), np.array([recording.units], object))
    result.attrs["trials"] = len(recording.trials)
    if not recording.has_repeats:
        return with_signal(result, layout)
    if normalized:  # the noise of the scaled means is not that of the trials
        return result
    noise = recording.noise.reshape(*recording.noise.shape[:2], -1)
    means = recording.means.reshape(noise.shape)
    each, squares = noise.mean(0).sum(1), len(means) * means.var(0).sum(1)
    with np.errstate(divide="ignore", invalid="ignore"):
        parts = {"": each.sum() / squares.sum(), "unit_": xr.DataArray(each / squares, dims="unit")}
    for (prefix, share), name in zip(parts.items(), ("share", "channel_share"), strict=True):
        signal = _signal(result[name], layout, share)
        result[f"{prefix}signal_share"] = _shares(signal)
        result[f"{prefix}reliability"] = signal.sum("term", skipna=False)
    if "tuning_curve" in result and noise.shape[2] == 1:
        cells = recording.factors()[1]
        members = Layout(cells, layout.shape, outer=0).indicator
        errors = np.sqrt(members @ noise[..., 0]) / members.sum(axis=1)[:, None]
        result["tuning_curve_error"] = (result["tuning_curve"].dims, errors.T[None])
    return result


def _signal(shares: xr.DataArray, layout: Layout, noise: xr.DataArray | float) -> xr.DataArray:
    """Each term's share, less the `noise` for each of its degrees of freedom."""
    freedom = layout.term_freedom
    freedom = freedom if layout.confounded else np.delete(freedom, -2)
    return shares - xr.DataArray(freedom, dims="term") * noise


def _shares(signal: xr.DataArray) -> xr.DataArray:
    total = signal.sum("term", skipna=False)
    return signal / total.where(total > 0)


def _written(label: str, side: int) -> np.ndarray:
    """A level's name, to stand where its picture would."""
    picture, font = Image.new("RGB", (side, side), "white"), ImageFont.load_default(side / 4)
    ImageDraw.Draw(picture).text((side / 2, side / 2), label[:8], "black", font, "mm")
    return np.asarray(picture)
