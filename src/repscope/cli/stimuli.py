"""The options that describe a design, and the design that they describe."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from repscope.cli.groups import Group
from repscope.console import messages
from repscope.errors import RepscopeError, unknown

if TYPE_CHECKING:
    from repscope.models.model import Model
    from repscope.presentation.recordings import Recording
    from repscope.stimuli.design import Design

PANEL = "Stimuli"


def _option(kind: Any, text: str, metavar: str) -> tuple[Any, None]:
    return Annotated[kind | None, Option(help=text, metavar=metavar, rich_help_panel=PANEL)], None


_MESHES = "A folder of meshes, or the built-in chairs, cars, sofas, toilets, beds or objects."
_VARY = (
    "The factors. For meshes: style, rotation, elevation, position, scale, lighting, foreground, "
    "background. For variations: rotation, scale, shift, blur, exposure, white_balance."
)
_PHOTOS = "A folder of photographs. Its subfolders are classes, unless --pattern gives the factors."
_PHOTOS_OR_IMAGES = Option(
    "--photos", "--images", help=_PHOTOS, metavar="FOLDER", rich_help_panel=PANEL
)
DESIGN = Group(
    stimuli=_option(str, "colors, squares, rectangles or gratings.", "NAME"),
    meshes=_option(str, _MESHES, "FOLDER"),
    photos=(Annotated[Path | None, _PHOTOS_OR_IMAGES], None),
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
    shades=_option(int, "How many values each colour channel takes, in colors and squares.", "N"),
)
# A profile's --images are those of its survey and its searches.
OF_A_PROFILE = Group(DESIGN | {"photos": _option(Path, _PHOTOS, "FOLDER")})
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
Baselines = Annotated[
    bool, Option("--baselines/--no-baselines", help="Also score the pixels and the shuffled twin.")
]
Precision = Annotated[
    str, Option(metavar="auto|float32", help="auto may use faster arithmetic, after a check.")
]
Axes = Annotated[
    str | None, Option(help="The order of a .npy file's axes, such as unit,stimulus,repeat.")
]
ModelOrResponses = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A timm name (resnet18), torchvision:NAME, hf:NAME, or FILE.py:FUNCTION. Or a .npy or "
        "CSV file of responses, whose levels are in a --table or in the columns of --vary.",
        show_default=False,
    ),
]
SHOWING = Group(
    normalize=(Normalize, False), identity=(Identity, None), preprocess=(Preprocess, False)
)

SOURCES = ("stimuli", "meshes", "photos", "table", "variations")
# The options that each source takes.
_TAKES = {
    "colors": ("levels", "size", "shades"),
    "squares": ("levels", "size", "shades"),
    "rectangles": ("levels",),
    "gratings": ("levels", "size"),
    "meshes": ("vary", "levels", "styles", "up", "size"),
    "photos": ("pattern", "vary"),
    "table": ("vary",),
    "variations": ("vary", "levels", "styles", "size"),
}
_SHAPES = ("colors", "squares", "rectangles", "gratings")


def is_given(given: dict[str, Any]) -> bool:
    return any(value is not None for value in given.values())


def images_from(given: dict[str, Any], model: Model, labelled: bool | None = None) -> Design:
    """A command's images. A plain folder needs labels only if `labelled`, and has none if False."""
    if labelled or [name for name in given if given[name] is not None] not in (
        ["photos"],
        ["table"],
    ):
        return design_from(given)
    from repscope.stimuli.image_sets import as_design

    with messages.status("Reading the stimuli"):
        return as_design(given["photos"] or given["table"], model.mapping, labelled is None)


def names_responses(source: str) -> bool:
    return Path(source).suffix.lower() in (".npy", ".csv", ".tsv")


def recording_from(file: str, given: dict[str, Any], axes: str | None) -> Recording:
    """A file of responses, with the levels that a command's arguments give it."""
    from repscope.presentation.recordings import Recording, as_table
    from repscope.presentation.response_files import read_responses
    from repscope.stimuli.levels import factor_names

    levels: Any = factor_names(given["vary"] or ()) or None
    if not is_given(given | {"vary": None}):
        recording = Recording.of(read_responses(file, levels or (), axes=axes), levels)
    else:
        only_table = not is_given(given | {"vary": None, "table": None})
        table = as_table(given["table"], levels or ()) if only_table else design_from(given)
        recording = Recording.of(read_responses(file, axes=axes), table)
    messages.print(
        f"{file}: {recording.trials.shape[1]:,} units, and {len(recording.trials):,} trials of "
        f"{len(recording):,} stimuli."
    )
    return recording


def design_from(given: dict[str, Any]) -> Design:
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
    with messages.status("Reading the stimuli"):
        from repscope import stimuli

        if "shades" in options:
            options["steps"] = options.pop("shades")
        if "levels" in options:
            options["levels"] = stimuli.parse_levels(options["levels"])
        return getattr(stimuli, source)(*arguments, **options)
