"""Arguments that several commands take, and how their text is read."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from repscope.errors import RepscopeError

ModelName = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A timm name (resnet18), torchvision:NAME, hf:NAME, or FILE.py:FUNCTION.",
        show_default=False,
    ),
]
InputShape = Annotated[
    str | None,
    Option(metavar="C,H,W", help="The shape of one input.", rich_help_panel="Model"),
]
Weights = Annotated[
    Path | None,
    Option(help="A state dict to load, PyTorch or safetensors.", rich_help_panel="Model"),
]
Pretrained = Annotated[
    bool,
    Option(
        "--pretrained/--untrained", help="Published or random weights.", rich_help_panel="Model"
    ),
]
Device = Annotated[
    str | None, Option(help="cpu, cuda or mps. By default the best.", rich_help_panel="Model")
]

Output = Annotated[Path, Option("--output", "-o", help="The folder for results and the report.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace stored results, instead of continuing them.")
]
Workers = Annotated[
    int | None,
    Option(min=1, help="Run jobs in this many processes, spread over the GPUs."),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run jobs on this Dask scheduler's workers.")
]
Seed = Annotated[int, Option(min=0, help="Fixes the random draws.")]

Layers = Annotated[
    list[str] | None,
    Option("--layer", "-l", metavar="NAME", help="A name from `repscope layers`. Repeatable."),
]
Units = Annotated[
    str | None,
    Option(
        metavar="UNITS",
        help="Such as 3,17 or 0:16 or all; id:a7,b2 for the model's own ids; or active:16 for the "
        "most active on --images. By default up to 32, evenly spaced.",
    ),
]
Position = Annotated[
    str | None, Option(metavar="ROW,COLUMN", help="Or cls, or mean. By default the centre.")
]
Space = Annotated[
    str | None,
    Option(metavar="pixel|natural", help="By default natural, for a model with a mean and std."),
]
Energy = Annotated[float | None, Option(help="The length of every stimulus in that space.")]
Like = Annotated[Path | None, Option(help="A stored result whose space and energy to reuse.")]
Images = Annotated[
    Path | None, Option(help="A folder of natural images. By default some bundled photographs.")
]
Mask = Annotated[
    Path | None,
    Option(help="Where stimuli may lie: an image, or a .npy file of one mask or one a unit."),
]
InRange = Annotated[
    bool, Option("--in-range", help="Hold stimuli between the model's black and white.")
]
Readout = Annotated[
    Path | None,
    Option(help="Measure the rows of this (features, channels) matrix, applied to the layer."),
]
Effort = Annotated[str, Option(metavar="quick|standard|thorough", help="How long to search.")]
Budget = Annotated[
    int | None, Option(help="For a model without gradients: evaluations in a run to an optimum.")
]
Keep = Annotated[str, Option(metavar="all|paths|optimal", help="Which stimuli to store.")]


def parse_model(text: str) -> tuple[str, Path | None, bool]:
    """MODEL, MODEL@WEIGHTS or MODEL@untrained: its name, its weights, and whether it is trained."""
    # An @ before the function's name belongs to the path of FILE.py.
    found = re.fullmatch(r"(.*?\.py:\w+|(?!.*\.py:).+?)@(.+)", text)
    if not found:
        return text, None, True
    name, weights = found.groups()
    return (
        (name, None, False) if weights == "untrained" else (name, Path(weights).expanduser(), True)
    )


def parse_shape(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\(?\s*\d+(\s*[,x ]\s*\d+)*,?\s*\)?", text):
        raise RepscopeError(f"Write the input shape as in 3,224,224, not {text!r}.")
    return tuple(map(int, re.findall(r"\d+", text)))


def parse_position(text: str | None) -> tuple[int, ...] | str | None:
    if text is None or not re.fullmatch(r"-?\d+(\s*,\s*-?\d+)*", text):
        return text
    return tuple(map(int, text.split(",")))


def parse_units(text: str | None) -> Any:
    """Numbers and ranges as Python writes them, 3,17,32:48, or id:, number: or active: and more."""
    from repscope.analyses.searching.choosing import Ids, MostActive, Numbers

    if text is None or text == "all":
        return text
    way, _, rest = text.partition(":")
    if way == "id":
        return Ids(name.strip() for name in rest.split(","))
    if way == "active" and rest.isdecimal():
        return MostActive(int(rest))
    return Numbers(_numbers(rest)) if way == "number" else _numbers(text)


def _numbers(text: str) -> list[int]:
    units: list[int] = []
    for part in text.replace(" ", "").split(","):
        if not re.fullmatch(r"\d{1,8}|\d{0,8}:\d{1,8}(:[1-9]\d*)?", part):
            raise RepscopeError(
                f"Write units as in 3,17 or 0:16 or all or id:a7,b2 or active:16, not {text!r}."
            )
        numbers = [int(number or 0) for number in part.split(":")]
        units += numbers if len(numbers) == 1 else range(*numbers)
    return units
