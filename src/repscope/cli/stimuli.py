"""The options that describe a design, and the design that they describe."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from repscope.cli.groups import Group
from repscope.cli.running import messages
from repscope.errors import RepscopeError, unknown

if TYPE_CHECKING:
    from repscope.stimuli.design import Design

PANEL = "Stimuli"


def _option(kind: Any, text: str, metavar: str) -> tuple[Any, None]:
    return Annotated[kind | None, Option(help=text, metavar=metavar, rich_help_panel=PANEL)], None


_MESHES = "A folder of meshes, or the built-in chairs, cars, sofas, toilets or beds."
_VARY = (
    "The factors. For meshes: style, rotation, elevation, position, scale, lighting, foreground, "
    "background. For variations: rotation, scale, shift, blur, exposure, white_balance."
)
DESIGN = Group(
    stimuli=_option(str, "colors, squares or rectangles.", "NAME"),
    meshes=_option(str, _MESHES, "FOLDER"),
    photos=_option(Path, "A folder of photographs, with --pattern.", "FOLDER"),
    pattern=_option(str, "Their names, such as '{style}-{view}'.", "TEXT"),
    table=_option(Path, "A path column, and a column for each factor.", "CSV"),
    variations=_option(
        Path, "A folder of unlabelled photographs, to vary like a camera.", "FOLDER"
    ),
    vary=_option(str, _VARY, "A,B"),
    levels=_option(list[str], "Such as rotation=-30:30:7. Repeatable.", "A=LEVELS"),
    styles=_option(int, "How many meshes or photographs to use.", "N"),
    up=_option(str, "The meshes' vertical axis, such as z or -y.", "AXIS"),
    size=_option(int, "The side of a drawn image. By default 224.", "PIXELS"),
    steps=_option(int, "Values a channel, for colors and squares.", "N"),
)
DesignOptions = Annotated[dict[str, Any], DESIGN]
Samples = Annotated[
    int | None,
    Option(metavar="N", help="Use this many cells of the grid, not all.", rich_help_panel=PANEL),
]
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
SHOWING = Group(
    normalize=(Normalize, False), identity=(Identity, None), preprocess=(Preprocess, False)
)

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


def design_from(given: dict[str, Any]) -> "Design":
    """The design that a command's arguments name, through one of the sources that it takes."""
    sources = [name for name in SOURCES if name in given]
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
