"""Run every analysis on many architectures, and check each against the plain module.

The plain responses come from a forward hook on the original module, read in a layout that is
written down here for each architecture. Weights are random, so nothing is downloaded.

    python benchmarks/architectures.py --store sweep.json    # a second run does only what is left
    python benchmarks/architectures.py resnet10t CLIPVisionModel
"""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import xarray as xr
from torch import Tensor, nn

import repscope as rs
from repscope.models.evaluator import Evaluator
from repscope.models.graph.fields import structural_window
from repscope.models.graph.layers import site

EFFORT = rs.Effort(steps=10)
ANGLES = (0.8, math.pi / 2)
CLIP = (6,)
# Stages that a call of `F.relu` gives, each with the layer that it rectifies.
FUNCTIONAL = {
    "backbone.fpn.extra_blocks.F_relu": "backbone.fpn.extra_blocks.p6",
    "F_relu": "features",
}
MEAN, STD = 0.5, 0.25
# Of an error, against the differences between responses that the analysis is about.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Case:
    source: str
    build: Callable[[], nn.Module]
    size: int = 64
    channels_last: bool = False  # of maps; tokens always are
    extra_tokens: int = 0  # before the patches
    frames: tuple[int, ...] = ()  # how many, for video
    axes: str = "cyx"  # of its input
    as_map: Callable[[nn.Module, str, Tensor], Tensor] | None = None  # for tokens in another order

    @property
    def frame(self) -> tuple[int, ...]:
        return (3, *self.frames, self.size, self.size)

    def laid_out(self, frames: Tensor) -> Tensor:
        order = "ctyx" if self.frames else "cyx"
        return frames.permute(0, *(1 + order.index(name) for name in self.axes)).contiguous()


class ChannelsLast(nn.Sequential):
    """As Keras's and ONNX's converters leave a network."""

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.permute(0, 3, 1, 2))


class EachFrame(nn.Module):
    """A CNN on each frame, and a recurrent core over their features."""

    def __init__(self) -> None:
        super().__init__()
        self.cnn, self.core = (
            timm.create_model("resnet10t", num_classes=8),
            nn.GRU(8, 8, batch_first=True),
        )

    def forward(self, clips: Tensor) -> Tensor:
        return self.core(self.cnn(clips.flatten(0, 1)).unflatten(0, clips.shape[:2]))[0][:, -1]


def rerolled(hiera: nn.Module, layer: str, tokens: Tensor) -> Tensor:
    return hiera.reroll(tokens, int(layer.split(".")[1])).movedim(3, 1)


def by_clip(module: nn.Module, layer: str, found: Tensor) -> Tensor:
    return found.mT if found.ndim == 3 else found.unflatten(0, (-1, CLIP[0])).transpose(1, 2)


def from_timm(name: str, size: int = 64, options: Any = None, **layout: Any) -> tuple[str, Case]:
    sized = {"img_size": size} if timm.get_pretrained_cfg(name).fixed_input_size else {}
    arguments = sized | (options or {})
    return name, Case("timm", lambda: timm.create_model(name, **arguments), size, **layout)


def from_torchvision(
    name: str, size: int = 64, options: Any = None, **layout: Any
) -> tuple[str, Case]:
    def build() -> nn.Module:
        return torchvision.models.get_model(name, **options or {})

    return name, Case("torchvision", build, size, **layout)


def from_transformers(name: str, config: dict[str, Any], **layout: Any) -> tuple[str, Case]:
    def build() -> nn.Module:
        import transformers

        kind = getattr(transformers, name)
        return kind(kind.config_class(**config))

    return name, Case("transformers", build, **layout)


TOKENS = {
    **{"image_size": 64, "patch_size": 16, "hidden_size": 48, "intermediate_size": 96},
    **{"num_hidden_layers": 6, "num_attention_heads": 3},
}
SMALL_VIT = partial(torchvision.models.VisionTransformer, 64, 16, 6, 3, 48, 96)
DETECTOR = {"weights_backbone": None, "min_size": 128, "max_size": 128, "num_classes": 3}
VIDEO = {"frames": CLIP, "axes": "ctyx"}
NO_AUXILIARY = {"aux_logits": False, "init_weights": False, "transform_input": True}
CASES = dict(
    [
        from_torchvision("alexnet", 127),
        from_torchvision("vgg11"),
        from_torchvision("googlenet", 64, NO_AUXILIARY),
        from_torchvision("inception_v3", 107, NO_AUXILIARY),
        from_torchvision("squeezenet1_1"),
        from_torchvision("resnet18"),
        from_torchvision("densenet121"),
        from_torchvision("mobilenet_v2"),
        from_torchvision("shufflenet_v2_x0_5"),
        from_torchvision("mnasnet0_5"),
        from_torchvision("efficientnet_b0"),
        from_torchvision("regnet_x_400mf"),
        from_torchvision("convnext_tiny"),
        from_torchvision("swin_t", channels_last=True),
        ("VisionTransformer", Case("torchvision", SMALL_VIT, extra_tokens=1)),
        from_torchvision("lraspp_mobilenet_v3_large", 64, {"weights_backbone": None}),
        from_torchvision("deeplabv3_mobilenet_v3_large", 64, {"weights_backbone": None}),
        from_torchvision("fasterrcnn_mobilenet_v3_large_320_fpn", 128, DETECTOR),
        from_torchvision("retinanet_resnet50_fpn", 128, DETECTOR),
        from_torchvision("r3d_18", 48, **VIDEO),
        from_torchvision("r2plus1d_18", 48, **VIDEO),
        (
            "resnet10t on each frame, then a GRU",
            Case("timm", EachFrame, frames=CLIP, axes="tcyx", as_map=by_clip),
        ),
        (
            "resnet10t, channels last",
            Case("timm", lambda: ChannelsLast(timm.create_model("resnet10t")), axes="yxc"),
        ),
        from_timm("resnet10t"),
        from_timm("resnetblur18"),
        from_timm("resnest14d"),
        from_timm("res2net50_48w_2s"),
        from_timm("nf_regnet_b0"),
        from_timm("legacy_xception", 79),
        from_timm("dla46_c"),
        from_timm("hrnet_w18_small"),
        from_timm("mobilenetv3_small_050"),
        from_timm("mobilenetv4_conv_small_050"),
        from_timm("tf_efficientnet_lite0"),
        from_timm("mixnet_s"),
        from_timm("ghostnet_050"),
        from_timm("regnety_002"),
        from_timm("repvgg_a0"),
        from_timm("convnext_atto"),
        from_timm("convnextv2_atto"),
        from_timm("poolformer_s12"),
        from_timm("vit_tiny_patch16_224", extra_tokens=1),
        from_timm("deit_tiny_distilled_patch16_224", extra_tokens=2),
        from_timm("eva02_tiny_patch14_224", 56, extra_tokens=1),
        from_timm("xcit_nano_12_p16_224"),
        from_timm("swin_tiny_patch4_window7_224", 64, {"window_size": 4}, channels_last=True),
        from_timm("hiera_tiny_224", 64, {"img_size": (64, 64)}, as_map=rerolled),
        from_timm("nest_tiny", 64, as_map=lambda _, at, x: x.movedim(3, 1) if at == "norm" else x),
        from_timm("maxvit_pico_rw_256"),
        from_timm("mobilevit_xxs"),
        from_timm("pvt_v2_b0"),
        from_timm("levit_128s", 128),
        from_timm("mixer_s32_224", 96),
        from_transformers("Dinov2Model", TOKENS, extra_tokens=1),
        from_transformers("Dinov2WithRegistersModel", TOKENS, extra_tokens=5),
        from_transformers("CLIPVisionModel", TOKENS, extra_tokens=1),
        from_transformers("SiglipVisionModel", TOKENS),
        from_transformers("ViTForImageClassification", TOKENS, extra_tokens=1),
        from_transformers("BeitModel", TOKENS, extra_tokens=1),
        from_transformers("SwinModel", {"image_size": 64, "embed_dim": 24, "window_size": 2}),
        from_transformers("ConvNextModel", {"hidden_sizes": [16, 32, 48, 64]}),
        from_transformers("SegformerForSemanticSegmentation", {}),
    ]
)


def scaled(frames: Tensor, gains: Tensor) -> Tensor:
    return (frames.movedim(0, -1) * gains).movedim(-1, 0)


def centre_of(maps: Tensor) -> Tensor:
    return maps[:, :, *(size // 2 for size in maps.shape[2:])]


def lively(case: Case) -> nn.Module:
    """Seeded weights with which every branch counts, and no signal dies out or explodes."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        module = case.build().eval()
        for part in module.modules():
            if isinstance(part, nn.Conv2d | nn.Conv3d):
                nn.init.kaiming_uniform_(part.weight)
            if isinstance(part, nn.modules.batchnorm._BatchNorm):
                part.train().momentum = 1.0
        for name, parameter in module.named_parameters():
            # Norms and layer scales often start at zero, which switches their branch off.
            if parameter.min() == parameter.max():
                is_shift = "bias" in name or parameter.squeeze().ndim > 1
                parameter.uniform_(*((-0.1, 0.1) if is_shift else (0.3, 0.7)))
        # Batch norm learns its statistics from smooth and rough images, faint and strong.
        smooth = nn.functional.interpolate(torch.randn(8, 3, 8, 8), case.size, mode="bilinear")
        smooth = smooth[:, :, None].expand(8, *case.frame) if case.frames else smooth
        module(case.laid_out(smooth + scaled(torch.randn_like(smooth), torch.linspace(0, 4, 8))))
    return module.eval().requires_grad_(False)


class Plain:
    """The original module, read through a hook."""

    def __init__(self, module: nn.Module, case: Case) -> None:
        self.module, self.case = module, case

    def returned(self, layer: str, inputs: Tensor) -> Tensor:
        if layer in FUNCTIONAL:
            return self.returned(FUNCTIONAL[layer], inputs).relu()
        path, _, call = layer.partition("#")
        seen = []

        def keep(module: nn.Module, arguments: Any, output: Any) -> None:
            while not isinstance(output, Tensor):
                output = next(iter(output.values() if isinstance(output, dict) else output))
            seen.append(output.clone())

        part = self.module if layer == "output" else self.module.get_submodule(path)
        with part.register_forward_hook(keep):
            self.module(self.case.laid_out(inputs))
        return seen[int(call or 1) - 1]

    def maps(self, layer: str, inputs: Tensor) -> Tensor:
        """Responses (input, channel, any frame, row, column)."""
        found = self.returned(layer, inputs)
        if self.case.as_map and found.ndim > 2:
            return self.case.as_map(self.module, layer, found)
        if found.ndim == 3:
            patches = found[:, self.case.extra_tokens :]
            return patches.mT.unflatten(2, (math.isqrt(patches.shape[1]), -1))
        if found.ndim == 2:
            return found[:, :, None, None]
        return found.movedim(3, 1) if self.case.channels_last else found

    def centre(self, layer: str, inputs: Tensor) -> Tensor:
        return centre_of(self.maps(layer, inputs))

    def shown(self, result: xr.Dataset, *stimuli: Any) -> np.ndarray:
        """The centre's responses to the blank, and then to stimuli in the result's window."""
        corner, size = result.window.data.reshape(2, -1)
        parts = torch.cat([torch.tensor(s.data).reshape(-1, 3, *size) for s in stimuli])
        inputs = torch.zeros(1 + len(parts), *self.case.frame)
        inputs[1:, :, *map(slice, corner, corner + size)] = parts
        return self.centre(result.layer.item(), inputs).double().numpy()


def noise(case: Case, count: int) -> Tensor:
    return torch.randn(count, *case.frame, generator=torch.Generator().manual_seed(1))


def check_layers(model: rs.Model, plain: Plain) -> None:
    """Stages run from early to late, and have the module's layout and its fields."""
    table, stages, inputs = model.layers(), model.stages(), noise(plain.case, 4)
    depths = [model.layer(name).depth for name in stages]
    assert 3 <= len(stages) <= 8 and depths == sorted(set(depths)), f"stages {stages}"
    assert depths[0] < 0.4 and depths[-1] > 0.5, f"stages {stages} at depths {depths}"
    for name in stages:
        maps = plain.maps(name, inputs.requires_grad_(name == stages[0]))
        assert (table["shape"][name][0], *table.grid[name]) == maps.shape[1:], f"layout of {name}"
        if name == stages[0]:
            centre = centre_of(maps)
            (slope,) = torch.autograd.grad((centre * centre.detach().cos()).sum(), inputs)
            reached = slope.ne(0).any(1).any(0).nonzero()
            field = tuple((reached.amax(0) - reached.amin(0) + 1).tolist())
            assert field == table.receptive_field[name], f"the field of {name} is {field}"


def check_centres(model: rs.Model, case: Case) -> None:
    """The default position looks at the middle: in the first stage, and in each reordered layer."""
    layers = map(model.layer, model.layers().index)
    reordered = {layer.shape[1:]: layer for layer in layers if layer.order is not None}
    for layer in (model.layer(model.stages()[0]), *reordered.values()):
        inputs = noise(case, 4).requires_grad_()
        own = site(layer, None).within(model.responses(inputs, layer.name)[layer.name])
        power = torch.autograd.grad((own * own.detach().cos()).sum(), inputs)[0].square()
        for axis, count in enumerate(layer.grid, 2):
            along = power.movedim(axis, 0).flatten(1).sum(1)
            place = (along.cumsum(0) < along.sum() / 2).sum() / len(along)  # its median
            assert abs(place - 0.5) <= 1 / count + 0.04, f"{layer.name} looks at {place:.2f}"


def search(analysis: Any, model: rs.Model, plain: Plain, layer: str, **options: Any) -> xr.Dataset:
    """One unit's result: the one that noise drives furthest above the blank."""
    responses = plain.centre(layer, scaled(noise(plain.case, 3), torch.arange(3.0)))
    unit = int((responses[1:].amin(0) - responses[0]).argmax())
    result = analysis(model, layer, [unit], space="pixel", effort=EFFORT, **options).isel(unit=0)
    assert result.status == "ok", f"unit {unit} of {layer} is {result.status.item()}"
    return result


def optimal_error(result: xr.Dataset, plain: Plain) -> float:
    blank, peak = plain.shown(result, result.optimal)[:, int(result.unit)]
    return float(max(abs(result.baseline - blank), abs(result.response - peak)) / abs(peak - blank))


def tuning_error(result: xr.Dataset, plain: Plain) -> float:
    stimuli = (result.optimal, result.invariant_path, result.selective_path, result.invariant_set)
    blank, peak, *rest = plain.shown(result, *stimuli)[:, int(result.unit)]
    reported = [*result.invariance_curve, *result.selectivity_curve, *result.invariant_set_response]
    errors = abs((np.array(rest) - blank) / (peak - blank) - reported)
    return float(np.max([*errors, optimal_error(result, plain)]))


def population_error(result: xr.Dataset, plain: Plain) -> float:
    """The reported distances are the plain ones, up to their common unit."""
    stimuli = (result.stimulus, result.invariant_path, result.selective_path, result.inversion)
    _, reference, *rest = plain.shown(result, *stimuli)
    distances = np.linalg.norm(np.array(rest) - reference, axis=1)
    paths = -np.log([*result.invariance_curve.data, *result.selectivity_curve.data])
    reported = np.array([*paths, *result.inversion_mismatch.data])
    return float(abs(reported / reported.max() - distances / distances.max()).max())


def factors_error(model: rs.Model, plain: Plain) -> float:
    """Against a two-way analysis of variance of every stage and of the output."""
    size, layers = plain.case.size, model.stages()
    layers += ["output"] if "output" in model.layers().index else []  # a detector has none
    textures = np.random.default_rng(0).random((3, size, size, 3), np.float32)
    images = np.array([[t, t * np.float32([1, 0.7, 0.4])] for t in textures])
    levels = {"texture": [0, 1, 2], "tint": [0, 1]}
    design = rs.Design(levels, draw=lambda texture, tint: images[texture, tint])
    result = rs.factors(model, design, layers, precision="float32")
    inputs = (torch.tensor(images).flatten(0, 1).movedim(3, 1) - MEAN) / STD
    inputs = inputs[:, :, None].expand(6, *plain.case.frame) if plain.case.frames else inputs
    errors = []
    for layer in layers:
        responses = plain.returned(layer, inputs).double().reshape(3, 2, -1)
        centred = responses - responses.mean((0, 1))
        shares = [centred.mean(other).square().mean() / centred.square().mean() for other in (1, 0)]
        errors += [*abs(result.share.sel(layer=layer, term=list(levels)).data - shares)]
    return float(np.max(errors))


def measure(name: str) -> dict[str, Any]:
    """One row of the table. A failed check raises."""
    case = CASES[name]
    plain = Plain(lively(case), case)
    shape = case.laid_out(noise(case, 1)).shape[1:]
    model = rs.Model(plain.module, tuple(shape), MEAN, STD, device="cpu")
    assert model.mapping.axes == case.axes, f"axes {model.mapping.axes}"
    check_layers(model, plain)
    check_centres(model, case)
    stages = model.stages()
    # The second resolution is past the stem. The first of several blocks already is.
    early = stages[model.layer(stages[0]).grid != model.layer(stages[1]).grid]
    optimal = search(rs.optimal, model, plain, stages[-1])
    tuning = search(rs.tuning, model, plain, early, angles=ANGLES)
    population = rs.population(model, early, 1, angles=ANGLES, effort=EFFORT).isel(reference=0)
    errors = {
        "optimal": optimal_error(optimal, plain),
        "tuning": tuning_error(tuning, plain),
        "population": population_error(population, plain),
        "factors": factors_error(model, plain),
    }
    assert all(error < TOLERANCE for error in errors.values()), f"errors {errors}"
    methods = [Evaluator(model, stage).method for stage in stages]
    local = [stage for stage in stages if structural_window(model, site(model.layer(stage), None))]
    return {"stages": stages, "local": local, "methods": methods, "errors": errors}


def table(rows: dict[str, dict[str, Any]]) -> str:
    header = ("architecture", "source", "input", "stages", "local", "replayed", "largest error")
    lines = [f"| {' | '.join(header)} |", "| --- " * len(header) + "|"]
    for name, row in rows.items():
        cells = [row.get("failed"), "", "", ""]
        if "failed" not in row:
            stages, replayed = row["stages"], sum(m != "module" for m in row["methods"])
            ends = f"{len(stages)}, `{stages[0]}` to `{stages[-1]}`"
            cells = [
                ends,
                str(len(row["local"])),
                str(replayed),
                f"{max(row['errors'].values()):.0e}",
            ]
        lines.append(
            f"| {name} | {CASES[name].source} | {CASES[name].size} | {' | '.join(cells)} |"
        )
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default all of them")
    parser.add_argument("--store", type=Path, help="a JSON file that keeps finished rows")
    arguments = parser.parse_args()
    store, names = arguments.store, arguments.names or list(CASES)
    if strangers := set(names) - CASES.keys():
        parser.error(f"no {', '.join(strangers)} among {', '.join(CASES)}")
    rows = json.loads(store.read_text()) if store and store.exists() else {}
    for name in names:
        if "errors" in rows.get(name, {}):
            continue
        start = time.process_time()
        try:
            rows[name] = measure(name)
        except Exception as error:
            rows[name] = {"failed": " ".join(f"{type(error).__name__}: {error}".split())}
        print(f"{name}, {time.process_time() - start:.0f} s: {rows[name]}", file=sys.stderr)
        if store:
            store.write_text(json.dumps(rows))
    print(table({name: rows[name] for name in names}))
    return any("failed" in rows[name] for name in names)


if __name__ == "__main__":
    sys.exit(main())
