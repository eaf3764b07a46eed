"""Passes whose responses wait on disk, to be compared image with image."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from repscope.presentation.passes import Pass, flattened, side_by_side
from repscope.presentation.trials import Trials
from repscope.variance.backends import backend
from repscope.variance.sketch import Sketch


@contextmanager
def kept(
    passes: Sequence[Pass], trials: Trials, width: Callable[[int], int], seed: int
) -> Iterator[list[list[Sketch]]]:
    """For each pass, each layer's responses. `width` gives the columns for so many features."""
    with ExitStack() as files:
        places = [backend(each.forward.model.device) for each in passes]
        seeds = itertools.count(seed)  # so that two layers' sketches share no errors
        sketches = [
            [files.enter_context(closing(Sketch(n, width(n), next(seeds), on))) for n in each.sizes]
            for each, on in zip(passes, places, strict=True)
        ]
        for batches in side_by_side(passes, trials):
            for own, on, shown in zip(sketches, places, batches, strict=True):
                for sketch, responses in zip(own, shown.responses, strict=True):
                    sketch.add(on.take(flattened(responses)))
        yield sketches
