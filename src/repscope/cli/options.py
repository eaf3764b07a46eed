"""Arguments that several commands take, and how their text is read."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from repscope.cli.groups import Group
from repscope.errors import RepscopeError
from repscope.models import twin_names
from repscope.presentation.settings import OF_PICTURES, OPTIONS

ModelName = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A timm name (resnet18), torchvision:NAME, hf:NAME, or FILE.py:FUNCTION. "
        "MODEL@shuffled is its control, with permuted weights.",
        show_default=False,
    ),
]


def model_option(text: str, metavar: str | None = None, *flags: str) -> Any:
    return Option(*flags, help=text, metavar=metavar, rich_help_panel="Model")


InputShape = Annotated[str | None, model_option("The shape of one input.", "C,H,W")]
Weights = Annotated[Path | None, model_option("A state dict or checkpoint, or its folder.")]
Pretrained = Annotated[
    bool, model_option("Published or random weights.", None, "--pretrained/--untrained")
]
Device = Annotated[str | None, model_option("cpu, cuda or mps. By default the best.")]
_CHANNELS = "One number, or one for each channel, in the model's order."
# Where a command takes several models, these are for all of them.
MEANING = Group(
    mean=(
        Annotated[str | None, model_option(f"Of images from 0 to 1. {_CHANNELS}", "R,G,B")],
        None,
    ),
    std=(Annotated[str | None, model_option("Their standard deviation.", "R,G,B")], None),
    channel_order=(Annotated[str | None, model_option("Such as bgr.", "ORDER")], None),
    input_axes=(
        Annotated[str | None, model_option("Such as yxc, or tcyx for video.", "AXES")],
        None,
    ),
    weights_entry=(
        Annotated[str | None, model_option("Of several in the file, such as ema.", "KEY")],
        None,
    ),
)
Meaning = Annotated[dict[str, Any], MEANING]
LOADING = Group(
    input_shape=(InputShape, None),
    **MEANING,
    weights=(Weights, None),
    pretrained=(Pretrained, True),
    device=(Device, None),
)
Loading = Annotated[dict[str, Any], LOADING]

Output = Annotated[Path, Option("--output", "-o", help="The folder for results and the report.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace stored results, instead of continuing them.")
]


def _cluster_option(text: str, metavar: str, **options: Any) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Workers", **options)


_TLS = {"tls_ca_file": "authority's certificate", "tls_cert": "certificate", "tls_key": "key"}
CLUSTER = Group(
    workers=(
        Annotated[
            int | None, _cluster_option("Local processes, spread over the GPUs.", "N", min=1)
        ],
        None,
    ),
    scheduler=(
        Annotated[str | None, _cluster_option("Run on this Dask scheduler's workers.", "ADDRESS")],
        None,
    ),
    **{
        name: (
            Annotated[Path | None, _cluster_option(f"For TLS, the {what}.", "FILE", exists=True)],
            None,
        )
        for name, what in _TLS.items()
    },
)
Cluster = Annotated[dict[str, Any], CLUSTER]
Seed = Annotated[int, Option(min=0, help="Fixes the random draws.")]

Layers = Annotated[
    list[str] | None,
    Option("--layer", "-l", metavar="NAME", help="A name from `repscope layers`. Repeatable."),
]
Units = Annotated[
    str | None,
    Option(
        metavar="UNITS",
        help="Such as 3,17 or 0:16 or all; zebra,goldfish for classes; id:a7,b2 for the model's "
        "own ids; or active:16 for the most active on --images. By default up to 32, evenly "
        "spaced.",
    ),
]
Position = Annotated[
    str | None,
    Option(
        metavar="ROW,COLUMN", help="Or cls, or mean, or frames such as 4:8. By default the centre."
    ),
]
Pooling = Annotated[
    str | None, Option(metavar="cls|mean", help="Pool the layer. By default it is read whole.")
]
Readout = Annotated[
    Path | None,
    Option(help="Measure the rows of this (features, channels) matrix, applied to the layer."),
]
Smoothness = Annotated[float, Option(help="A penalty on rough inversions.")]
Channels = Annotated[
    str | None, Option(help="The population's channels, such as 0:16. By default all.")
]


def _setting(name: str) -> tuple[Any, Any]:
    own, flag = OPTIONS[name], f"--{name.replace('_', '-')}"
    option = Option(flag, help=own.help, metavar=own.metavar, rich_help_panel="Search")
    return Annotated[own.written_as | None, option], own.default


# --energy, --mask, --effort and the rest, from the fields of presentation.settings.Settings.
SETTINGS = Group({name: _setting(name) for name in OPTIONS})
Settings = Annotated[dict[str, Any], SETTINGS]
PictureSettings = Annotated[dict[str, Any], Group({name: SETTINGS[name] for name in OF_PICTURES})]
Effort = Annotated[str, Option(help=OPTIONS["effort"].help)]


def parse_settings(given: dict[str, Any]) -> dict[str, Any]:
    """The keywords for a search in Python."""
    from repscope import results

    like = {"like": results.open(given["like"])} if given.get("like") else {}
    return given | {"position": parse_position(given["position"])} | like


def parse_references(text: str) -> int | str:
    return int(text) if text.isdecimal() and not Path(text).exists() else text


def parse_model(text: str) -> tuple[str, Path | None, bool]:
    """MODEL, MODEL@WEIGHTS or MODEL@untrained: its name, its weights, and whether it is trained."""
    text, seed = twin_names.split(text)
    if seed is not None:  # which `load` takes as part of the name
        name, weights, is_trained = parse_model(text)
        return name + twin_names.suffix(seed), weights, is_trained
    # An @ before the function's name belongs to the path of FILE.py.
    found = re.fullmatch(r"(.*?\.py:\w+|(?!.*\.py:).+?)@(.+)", text)
    if not found:
        return text, None, True
    name, own = found.groups()
    return (name, None, False) if own == "untrained" else (name, Path(own).expanduser(), True)


def parse_shape(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\(?\s*\d+(\s*[,x ]\s*\d+)*,?\s*\)?", text):
        raise RepscopeError(f"Write the input shape as in 3,224,224, not {text!r}.")
    return tuple(map(int, re.findall(r"\d+", text)))


def parse_numbers(name: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else list(map(float, re.split(r"[,\s]+", text.strip("()[] "))))
    except ValueError:
        raise RepscopeError(f"Write {name} as in 0.485,0.456,0.406, not {text!r}.") from None


def parse_position(text: str | None) -> tuple[Any, ...] | str | None:
    """Indices, or spans such as 4:8."""
    parts = (text or "").split(",")
    if not all(re.fullmatch(r"\s*(-?\d+|\d+:\d+)\s*", part) for part in parts):
        return text
    return tuple(tuple(map(int, part.split(":"))) if ":" in part else int(part) for part in parts)


def parse_units(text: str | None) -> Any:
    """Numbers and ranges as Python writes them, 3,17,32:48, or names, or a prefix and more."""
    from repscope.presentation.selection import Ids, MostActive, Numbers

    if text is None or text == "all":
        return text
    way, _, rest = text.partition(":")
    if way == "id":
        return Ids(name.strip() for name in rest.split(","))
    if way == "active" and rest.isdecimal():
        return MostActive(int(rest))
    if way == "name":
        return [name.strip() for name in rest.split(",")]
    if way == "number":
        return Numbers(_numbers(rest))
    # A class's name has a letter in it.
    parts = [
        [part.strip()] if re.fullmatch(r"[^:]*[^\W\d][^:]*", part) else _numbers(part)
        for part in text.split(",")
    ]
    return [unit for part in parts for unit in part]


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
