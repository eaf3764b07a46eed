"""The settings of a search. Each is declared here alone, with all that others need to know of it.

The functions' keywords and the commands' options come from these fields, a stored result is reused
if its `record` is equal, and `comparison` says what a difference between two results means.
"""

from dataclasses import asdict, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:  # so that the command's help imports no PyTorch
    from repscope.presentation.energy import Energy
    from repscope.presentation.masks import Masks
    from repscope.presentation.natural import NaturalImages
    from repscope.search.effort import Effort


class Option(NamedTuple):
    """How a user gives a setting, in Python and in a command."""

    help: str
    default: Any = None
    written_as: type = str
    metavar: str | None = None
    comparison: Literal["refuse", "note"] | None = None


def _option(*arguments: Any, **named: Any) -> Any:
    return field(metadata={"option": Option(*arguments, **named)})


@dataclass(frozen=True)
class Settings:
    """What decides a search besides its model and layer, with every default resolved."""

    position: tuple[int, ...] | str = _option(
        "Where the layer is read: row and column, cls or mean, or for a population all. "
        "By default the centre.",
        metavar="ROW,COLUMN",
    )
    space: dict[str, Any] = _option(
        "pixel searches the input values, as the paper does. natural favours the spectrum and "
        "colours of photographs, and is the default for a model with a mean and std.",
        metavar="pixel|natural",
        comparison="refuse",
    )
    # Two results are compared by the energies that their units had.
    energy: Energy = _option(
        "The length of every stimulus in that space, measured from the blank.", written_as=float
    )
    images: NaturalImages = _option(
        "Natural images: a folder, or in Python also a list, a dataset or an array of inputs. By "
        "default some bundled photographs.",
        written_as=Path,
    )
    mask: Masks | None = _option(
        "Where stimuli may differ from the blank, from 0 to 1: an image, or an array or .npy file "
        "of one mask or of one for each unit of the layer. In Python also {unit: mask}.",
        written_as=Path,
    )
    in_range: bool = _option(
        "Hold every stimulus between the model's black and white.",
        default=False,
        written_as=bool,
        comparison="refuse",
    )
    effort: Effort = _option(
        "How long to search: quick, standard or thorough.",
        default="standard",
        metavar="LEVEL",
        comparison="note",
    )
    budget: int | None = _option(
        "Without gradients, the evaluations in one run to an optimum. By default 100 for each "
        "value of the stimulus.",
        written_as=int,
        comparison="note",
    )
    seed: int = _option(
        "Fixes the random draws. A unit's do not depend on which others are measured.",
        default=0,
        written_as=int,
    )
    keep: str = _option(
        "The stimuli to keep: all; paths, without the sets; only-paths, without natural images "
        "too; or optimal, without any of them.",
        default="all",
        metavar="WHICH",
    )

    def record(self) -> dict[str, Any]:
        """The settings as a result stores them."""
        stored: dict[str, Any] = {}
        for name, value in vars(self).items():
            if hasattr(value, "record"):
                stored |= value.record()
            else:
                stored[name] = asdict(value) if is_dataclass(value) else value  # type: ignore[arg-type]
        return stored


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Settings)} | {
    "like": Option("A result whose space and energy to reuse, to compare the two.", written_as=Path)
}
OF_PICTURES = ("position", "images", "effort", "seed")  # all that `visualize` takes
