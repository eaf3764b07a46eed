"""A published model's own way from a photograph to an input: resize, crop and normalise."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from torch import Tensor

from repscope.models.inputs import InputMapping

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True)
class Preprocess:
    """A library's transform, with the settings that would repeat it at another size."""

    transform: Callable[[Image], Tensor]
    size: tuple[int, ...]
    crop_pct: float = 1.0  # the share of the resized side that the crop keeps
    crop_mode: str = "center"
    interpolation: str = "bilinear"

    def __call__(self, image: Image) -> Tensor:
        from torchvision.transforms.functional import center_crop

        # Transforms for dense prediction keep the photograph's proportions.
        return center_crop(self.transform(image.convert("RGB")), list(self.size))

    def following(self, mapping: InputMapping) -> Preprocess:
        """The same steps for another size, other values or another order of colours."""
        from timm.data import create_transform

        steps: dict[str, Any] = {
            "crop_pct": self.crop_pct,
            "crop_mode": self.crop_mode,
            "interpolation": self.interpolation,
        }
        size = (mapping.frame[-2], mapping.frame[-1])
        framing = create_transform(size, normalize=False, **steps)
        return Preprocess(partial(_mapped, framing, mapping), size, **steps)


def _mapped(framing: Callable[[Image], Tensor], mapping: InputMapping, image: Image) -> Tensor:
    """From the bytes that `framing` gives."""
    frame = mapping.from_pictures(framing(image).permute(1, 2, 0)[None].numpy())[0]
    return frame[:, 0] if mapping.has_time else frame


def of_timm(config: Mapping[str, Any]) -> Preprocess:
    from timm.data import create_transform

    steps = (config["crop_pct"], config["crop_mode"], config["interpolation"])
    return Preprocess(create_transform(**config), tuple(config["input_size"][1:]), *steps)


def of_torchvision(transform: Any) -> Preprocess:
    resized = transform.resize_size[0]
    side = getattr(transform, "crop_size", [resized])[0]
    steps = (side / resized, "center", transform.interpolation.value)
    return Preprocess(transform, (side, side), *steps)


def of_hugging_face(processor: Any) -> Preprocess:
    from PIL import Image

    transform = _Processor(processor)
    # The processor's own output shows the size, whichever way its settings give it.
    size = tuple(transform(Image.new("RGB", (256, 256))).shape[1:])
    sizes = dict(processor.size)
    resized = sizes.get("shortest_edge") or sizes.get("height") or size[0]
    share = getattr(processor, "crop_pct", None) or size[0] / resized
    mode = "center" if sizes.get("shortest_edge") else "squash"
    return Preprocess(
        transform, size, share, mode, Image.Resampling(processor.resample).name.lower()
    )


@dataclass(frozen=True)
class _Processor:
    processor: Any

    def __call__(self, image: Image) -> Tensor:
        values = self.processor(images=[image], return_tensors="pt")["pixel_values"]
        return values.flatten(0, -4)[0]  # a processor for video makes a clip of one frame
