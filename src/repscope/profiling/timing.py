"""How long a search will take on this machine."""

import time

import torch

from repscope.models.devices import measuring
from repscope.profiling.counts import arithmetic, evaluations, restarts
from repscope.synthesis.base import Synthesis

_ROWS = 4
_SECONDS_A_VALUE, _SECONDS_A_STEP = 2e-8, 1e-3  # of the search's own arithmetic


@measuring()
def seconds(work: Synthesis) -> float:
    """From the time of one gradient, for as many stimuli as the search will show at once."""
    model, evaluator, window = work.model, work.evaluator, work.aperture(work.items[0]).window
    rows, precision = min(len(work.items), _ROWS), evaluator.precisions[-1]
    stimuli = torch.randn(rows, model.mapping.frame[0], *window.size, generator=torch.Generator())
    stimuli = stimuli.to(model.device)

    def step(part: slice) -> None:
        with torch.set_grad_enabled(model.gradients):
            shown = stimuli[part].clone().requires_grad_(model.gradients)
            total = evaluator(shown, window, precision, softness=1.0).sum()
            (torch.autograd.grad(total, shown)[0] if total.requires_grad else total).cpu()

    def timed() -> float:
        start = time.perf_counter()
        evaluator.in_batches(step, rows)
        return time.perf_counter() - start

    each = (min(timed(), timed()) + _SECONDS_A_STEP) / rows
    each += _SECONDS_A_VALUE * arithmetic(work.analysis) * stimuli[0].numel()
    if not model.gradients:
        return len(work.items) * work.evaluations_each(window) * each
    effort = work.settings.effort
    own = evaluations(work.analysis, effort, stimuli[0].numel(), restarts(evaluator))
    screened = (effort.patches + effort.noise) / 2 * (work.dimension == "unit")
    return (len(work.items) * own + screened) * each


def in_words(seconds: float) -> str:
    """A time to expect.

    Examples
    --------
    >>> [in_words(each) for each in (47, 200, 9000)]
    ['45 seconds', '3.5 minutes', '2.5 hours']
    """
    if seconds < 90:
        return f"{max(5 * round(seconds / 5), 5)} seconds"
    amount, unit = (seconds / 60, "minutes") if seconds < 5400 else (seconds / 3600, "hours")
    return f"{round(2 * amount) / 2 if amount < 10 else round(amount):g} {unit}"
