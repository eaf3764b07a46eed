"""The options that describe a design, and the design that they describe."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from repscope.cli.running import messages
from repscope.errors import RepscopeError, unknown

if TYPE_CHECKING:
    from repscope.stimuli.design import Design


def _option(text: str, metavar: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Stimuli")


Stimuli = Annotated[str | None, _option("colors, squares or rectangles.", "NAME")]
Meshes = Annotated[
    str | None,
    _option("A folder of meshes, or the built-in chairs, cars, sofas, toilets or beds.", "FOLDER"),
]
Photos = Annotated[Path | None, _option("A folder of photographs, with --pattern.", "FOLDER")]
Pattern = Annotated[str | None, _option("Their names, such as '{style}-{view}'.", "TEXT")]
Table = Annotated[Path | None, _option("A path column, and a column for each factor.", "CSV")]
Variations = Annotated[
    Path | None, _option("A folder of unlabelled photographs, to vary like a camera.", "FOLDER")
]
Vary = Annotated[
    str | None,
    _option(
        "The factors. For meshes: style, rotation, elevation, position, scale, lighting, "
        "foreground, background. For variations: rotation, scale, shift, blur, exposure, "
        "white_balance.",
        "A,B",
    ),
]
Levels = Annotated[list[str] | None, _option("Such as rotation=-30:30:7. Repeatable.", "A=LEVELS")]
Styles = Annotated[int | None, _option("How many meshes or photographs to use.", "N")]
Up = Annotated[str | None, _option("The meshes' vertical axis, such as z or -y.", "AXIS")]
Size = Annotated[int | None, _option("The side of a drawn image. By default 224.", "PIXELS")]
Steps = Annotated[int | None, _option("Values a channel, for colors and squares.", "N")]
Samples = Annotated[int | None, _option("Use this many cells of the grid, not all.", "N")]
Preprocess = Annotated[
    bool, Option("--preprocess", help="Use the model's own resize and crop, not the whole image.")
]
Normalize = Annotated[
    bool, Option("--normalize", help="Scale each image's response to unit length.")
]
Identity = Annotated[
    str | None,
    Option(metavar="FACTOR", help="The factor that names the object, for top-1 retrieval."),
]

SOURCES = ("stimuli", "meshes", "photos", "table", "variations")
# The options that each source takes.
_TAKES = {
    "colors": ("levels", "size", "steps"),
    "squares": ("levels", "size", "steps"),
    "rectangles": ("levels",),
    "meshes": ("vary", "levels", "styles", "up", "size"),
    "photos": ("pattern", "vary"),
    "table": ("vary",),
    "variations": ("vary", "levels", "styles", "size"),
}
_SHAPES = ("colors", "squares", "rectangles")


def design_from(given: dict[str, Any], sources: tuple[str, ...]) -> "Design":
    """The design that a command's arguments name, through one of the options in `sources`."""
    chosen = [name for name in sources if given[name] is not None]
    if len(chosen) != 1:
        flags = ", ".join(f"--{name}" for name in sources)
        raise RepscopeError(f"Give exactly one of {flags}, as in --meshes chairs.")
    source, arguments = chosen[0], [given[chosen[0]]]
    flag = f"--{source}"
    if source == "stimuli":
        if given[source] not in _SHAPES:
            raise unknown("stimulus set", given[source], _SHAPES)
        source, arguments, flag = given[source], [], f"{flag} {given[source]}"
    known = dict.fromkeys(name for names in _TAKES.values() for name in names)
    options = {name: given[name] for name in known if given.get(name) is not None}
    for name in options:
        if name not in _TAKES[source]:
            raise RepscopeError(f"--{name} does not apply to {flag}.")
    if source == "photos" and "pattern" not in options:
        raise RepscopeError(
            "--photos needs --pattern, such as '{style}-{view}'. "
            "For photographs without labels, use --variations."
        )

    with messages.status("Reading the stimuli"):
        from repscope import stimuli

        if "levels" in options:
            options["levels"] = stimuli.parse_levels(options["levels"])
        return getattr(stimuli, source)(*arguments, **options)
