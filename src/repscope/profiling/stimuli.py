"""What the parts of a profile show: the user's images and designs, or those that are built in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from repscope.models.inputs import InputMapping
from repscope.presentation.natural import is_input_array
from repscope.profiling.counts import Counts
from repscope.profiling.scenes import hard_scenes, scenes
from repscope.stimuli.design import Design
from repscope.stimuli.files import AnyPath
from repscope.stimuli.image_sets import as_design
from repscope.stimuli.patches import decode_once

# Each search of each stage looks at all of its images. The survey has already seen more.
MOST_SEARCHED = 128
LEAST_OF_A_CLASS = 4


@dataclass(frozen=True)
class Meshes:
    """The user's choices for the rendered scenes. `how` has more arguments of `meshes`."""

    source: AnyPath | None = None
    styles: int | None = None
    levels: Mapping[str, Any] = field(default_factory=dict)
    how: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class Stimuli:
    """Each set is made when a part first needs it, and then serves every model."""

    chosen: Design | Meshes | None
    images: Any
    mapping: InputMapping
    counts: Counts

    @cached_property
    def photographs(self) -> Design | None:
        """The user's images, if they are whole ones and not patches."""
        images, mapping = self.images, self.mapping
        if is_input_array(images, mapping) and images.shape[1:] not in (
            mapping.shape,
            mapping.frame,
        ):
            return None
        return None if images is None else as_design(images, mapping, labelled=True)

    @cached_property
    def surveyed(self) -> Design | None:
        return self.photographs and self.photographs.spaced(self.counts.photographs)

    @cached_property
    def searched(self) -> Any:
        """The `images` of a search."""
        if self.photographs is None or is_input_array(self.images, self.mapping):
            return self.images
        return decode_once(self.photographs.spaced(MOST_SEARCHED))

    @cached_property
    def classes(self) -> Design | None:
        """The user's images, if they have classes that replace the scenes."""
        design = self.photographs
        if self.chosen is not None or design is None or not design.is_labelled:
            return None
        return design.spaced(max(self.counts.photographs, LEAST_OF_A_CLASS * max(design.shape)))

    @cached_property
    def scenes(self) -> Design:
        if isinstance(self.chosen, Design):
            return self.chosen
        own = self.chosen or Meshes()
        styles = own.styles or self.counts.styles
        return self.classes or scenes(own.source, styles, own.levels, **own.how)

    @cached_property
    def decoded(self) -> Design:
        if isinstance(self.chosen, Design):
            return self.chosen
        own = self.chosen or Meshes()
        return self.classes or hard_scenes(own.source, self.counts.decoded, **own.how)
