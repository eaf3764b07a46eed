"""The images whose representations a population analysis starts from."""

from numbers import Integral

import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.inputs import InputMapping
from repscope.models.windows import Window
from repscope.presentation.natural import input_array, is_input_array
from repscope.presentation.preparing import as_inputs
from repscope.presentation.settings import Settings
from repscope.stimuli.image_sets import Images, as_design

type References = Images | int | None
MOST = 10_000


def load_references(
    references: References, mapping: InputMapping, settings: Settings, window: Window
) -> tuple[Tensor, list[str]]:
    """Each reference's part in the window, as a difference from the blank, and its name."""
    if isinstance(references, Integral):
        return _natural(int(references), settings, window)
    if references is not None and not is_input_array(references, mapping):
        design = as_design(references, mapping)  # type: ignore[arg-type]
        if design.size > MOST:
            raise RepscopeError(f"Give at most {MOST:,} reference images, not {design.size:,}.")
        names = list(map(design.row_name, rows := range(design.size)))
        inputs = torch.cat([window.of(as_inputs(mapping, design, [design.row(r)])) for r in rows])
    else:
        inputs = torch.tensor(input_array("The reference images", references, mapping))
        names = [str(number) for number in range(len(inputs))]
        if inputs.shape[1:] == mapping.frame:
            inputs = window.of(inputs)
        elif inputs.shape[2:] != window.size:
            raise RepscopeError(
                f"The reference images must be whole inputs {mapping.shape}, or fill the "
                f"{window} field, not {tuple(inputs.shape[1:])}."
            )
    stimuli = inputs - window.of(mapping.blank)
    for name, stimulus in zip(names, stimuli, strict=True):
        if not stimulus.any():
            raise RepscopeError(f"Reference {name} is blank in the field, so it has no direction.")
    return stimuli, names


def _natural(count: int, settings: Settings, window: Window) -> tuple[Tensor, list[str]]:
    natural = settings.images
    if count < 1:
        raise RepscopeError(f"Take at least 1 natural patch, not {count}.")
    if not natural:
        raise RepscopeError("No photographs fit this model's input: give the images as an array.")
    # A flat patch has no structure to rebuild. Spares take the place of any.
    seed, drawn = settings.seed + 1, 2 * count + 20
    patches = natural.patches(window, drawn, seed)
    varied = patches.flatten(1).std(1).nonzero()[:count, 0]
    if len(varied) < count:
        raise RepscopeError("Most of the natural patches are flat: give your own images.")
    images = natural.sources(window, varied.numpy(), seed)
    return patches[varied], [natural.names[image] for image in images]
