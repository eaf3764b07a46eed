"""Models that take only one batch size."""

import math
import re
from collections.abc import Collection, Mapping

import torch
from torch import Tensor

from repscope.models.network import Network, Tap

# Past this many input values, a wrong guess would cost more than the message that asks for it.
LARGEST_GUESS = 5_000_000


def likely_sizes(error: Exception, input_shape: tuple[int, ...]) -> list[int]:
    """Batch sizes to try after `error`: the first that it mentions, and the small ones."""
    last_line = str(error).strip().rpartition("\n")[2]
    mentioned = [int(n) for n in re.findall(r"(?<![\w.])\d+", last_line)[:3]]
    affordable = [n for n in mentioned if 0 < n * math.prod(input_shape) <= LARGEST_GUESS]
    return list(dict.fromkeys([*affordable, 1, 2, 3]))


def read_in_groups(
    network: Network, batch: Tensor, taps: Collection[Tap], axes: Mapping[Tap, int], size: int
) -> dict[Tap, Tensor]:
    """What each tap returns, from passes of exactly `size` inputs."""
    spare = batch[-1:].detach().expand(-len(batch) % size, *batch.shape[1:])
    groups = [network.read(group, taps) for group in torch.cat([batch, spare]).split(size)]
    return {
        tap: torch.cat([group[tap] for group in groups], axes[tap]).narrow(axes[tap], 0, len(batch))
        for tap in taps
    }
