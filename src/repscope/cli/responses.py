"""The commands that show images once, and describe, write, decode or compare the responses."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from repscope.cli import options as o
from repscope.cli import stimuli as s
from repscope.cli.groups import with_groups
from repscope.cli.running import load_model, print_table, run_in_folder
from repscope.console import messages
from repscope.errors import RepscopeError

commands = typer.Typer()

Whole = Annotated[
    str | None, Option(metavar="cls|mean|ROW,COLUMN", help="By default the whole layer.")
]
Most = Annotated[int | None, Option(metavar="N", help="Use at most this many of the images.")]


@commands.command()
@with_groups
def survey(
    model: o.ModelName,
    described: s.DesignOptions,
    loading: o.Loading,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    position: Whole = None,
    top: Annotated[int, Option(help="How many photographs to keep for each unit.")] = 6,
    transformations: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="Of shift, rotation, scale, mirror, hue, contrast, negative, blur and noise, or "
            "none. By default all.",
        ),
    ] = None,
    tolerance_images: Annotated[int, Option(help="How many are shown again, changed.")] = 96,
    preprocess: Annotated[
        bool | None,
        Option("--preprocess/--whole", help="The model's own crop, by default, or whole images."),
    ] = None,
    samples: Most = None,
    precision: s.Precision = "auto",
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Find every unit's top photographs, and the changes to them that it tolerates."""
    loaded = load_model(model, **loading)
    images = s.images_from(described, loaded, labelled=False) if s.is_given(described) else None
    from repscope.analyses.survey import survey
    from repscope.report.survey import layer_table
    from repscope.studies.analysis_jobs import job_of

    job = job_of(
        survey, [loaded.name, images.name if images else "bundled"],
        model=loaded, layers=layer or loaded.stages(), images=images,
        position=o.parse_position(position), top=top,
        transformations=[] if transformations == "none" else transformations,
        tolerance_images=tolerance_images, preprocess=preprocess, samples=samples,
        precision=precision, seed=seed,
    )  # fmt: skip
    run_in_folder([job], output, overwrite, lambda result: print_table(layer_table(result)))


@commands.command()
@with_groups
def activations(
    model: o.ModelName,
    described: s.DesignOptions,
    loading: o.Loading,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    position: Whole = None,
    preprocess: s.Preprocess = False,
    precision: s.Precision = "float32",
    overwrite: o.Overwrite = False,
) -> None:
    """Write the responses of each --layer, or of the output, as a .npy file."""
    loaded = load_model(model, **loading)
    images = s.images_from(described, loaded)
    from repscope.results import table
    from repscope.studies.activation_files import activations_job

    job = activations_job(
        output, overwrite, loaded, images, layer or ["output"],
        position=o.parse_position(position), preprocess=preprocess, precision=precision,
    )  # fmt: skip
    run_in_folder([job], output, overwrite, lambda result: print_table(table(result)))


@commands.command()
@with_groups
def decode(
    model: s.ModelOrResponses,
    described: s.DesignOptions,
    loading: o.Loading,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    identity: Annotated[
        str | None, Option(metavar="FACTOR", help="The factor that names the object, to hold out.")
    ] = None,
    hold_out: Annotated[
        str | None, Option(metavar="FACTOR", help="Another factor to hold out, or stimuli.")
    ] = None,
    kind: Annotated[
        list[str] | None,
        Option(metavar="FACTOR=KIND", help="category, amount, angle or orientation. Repeatable."),
    ] = None,
    position: Whole = None,
    baselines: s.Baselines = True,
    preprocess: s.Preprocess = False,
    axes: s.Axes = None,
    samples: Most = None,
    precision: s.Precision = "auto",
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Read each factor from each stage, for new objects, beside pixels and the shuffled twin."""
    kinds = dict(each.partition("=")[::2] for each in kind or ())
    arguments: dict[str, Any] = {"identity": identity, "hold_out": hold_out, "kinds": kinds or None}
    if s.names_responses(model):
        source: Any = s.recording_from(model, described, axes)
        name = [source.name]
    else:
        source = load_model(model, **loading)
        design = s.images_from(described, source, labelled=True)
        name = [source.name, design.name, "_".join(design.names)]
        arguments |= {"design": design, "layers": layer or source.stages()}
    from repscope.analyses.decode import decode
    from repscope.report.decode import score_table
    from repscope.studies.analysis_jobs import job_of

    job = job_of(
        decode, name, model=source, **arguments, position=o.parse_position(position),
        baselines=baselines, preprocess=preprocess, samples=samples, precision=precision, seed=seed,
    )  # fmt: skip
    run_in_folder([job], output, overwrite, lambda result: print_table(score_table(result)))


@commands.command()
@with_groups
def similarity(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE...",
            help="Models, as MODEL, MODEL@WEIGHTS or MODEL@shuffled, or .npy or CSV files of "
            "responses. The first is compared with each other one, or if alone with itself. "
            "--vary names the columns of a CSV file that hold levels.",
            show_default=False,
        ),
    ],
    described: s.DesignOptions,
    meaning: o.Meaning,
    output: o.Output = Path("out"),
    layer: o.Layers = None,
    layer_b: Annotated[
        list[str] | None, Option(metavar="NAME", help="The others' layers, if they differ.")
    ] = None,
    position: Whole = None,
    position_b: Annotated[str | None, Option(help="The others' position, or all.")] = None,
    measure: Annotated[
        list[str] | None, Option(metavar="cka|rsa|procrustes", help="Repeatable. By default all.")
    ] = None,
    identity: Annotated[
        str | None,
        Option(metavar="FACTOR", help="The factor that names the object, for the intervals."),
    ] = None,
    preprocess: s.Preprocess = False,
    axes: s.Axes = None,
    samples: Most = None,
    precision: s.Precision = "float32",
    input_shape: o.InputShape = None,
    device: o.Device = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
) -> None:
    """Compare the layers of models, checkpoints and recordings on the same images."""
    from repscope.analyses.similarity import similarity
    from repscope.measures.similarity import MEASURES
    from repscope.presentation.recordings import Recording
    from repscope.presentation.response_files import read_responses, with_factors
    from repscope.report.similarity import pair_table
    from repscope.stimuli.levels import factor_names
    from repscope.studies.analysis_jobs import job_of

    loaded: dict[str, Any] = {}
    for text in (text for text in sources if not s.names_responses(text)):
        name, weights, is_trained = o.parse_model(text)
        loaded[text] = load_model(name, input_shape, weights, is_trained, device, **meaning)
    if not loaded and s.is_given(described | {"vary": None}):
        raise RepscopeError("Responses alone need no images.")
    images = s.images_from(described, next(iter(loaded.values()))) if loaded else None
    names = factor_names(described["vary"] or ())
    for text in filter(s.names_responses, sources):
        own = read_responses(text, axes=axes if text.lower().endswith(".npy") else None)
        loaded[text] = Recording.of(with_factors(own, names), shown=images)
        messages.print(
            f"{text}: {len(loaded[text]):,} stimuli, {loaded[text].trials.shape[1]:,} units."
        )
    first, *others = (loaded[text] for text in sources)
    jobs = [
        job_of(
            similarity, [each.name for each in (first, other, images) if each is not None],
            a=first, b=other, images=images, layers=layer, layers_b=layer_b,
            position=o.parse_position(position), position_b=o.parse_position(position_b),
            measures=measure or list(MEASURES), identity=identity, preprocess=preprocess,
            samples=samples, precision=precision, seed=seed,
        )
        for other in others or [None]
    ]  # fmt: skip
    run_in_folder(jobs, output, overwrite, lambda result: print_table(pair_table(result)))
