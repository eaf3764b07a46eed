"""What every mesh reader shares: the files beside a mesh, and notes on what was not honoured."""

from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from repscope.errors import RepscopeError
from repscope.stimuli.files import locate
from repscope.stimuli.geometry.textures import Texture
from repscope.stimuli.images import read_image

OPAQUE = "transparent surfaces are drawn opaque"


def read_text(path: Path) -> str:
    """A text mesh or material file. Its comments may be in any encoding."""
    return path.read_text("utf-8-sig", errors="replace")


@dataclass
class Reading:
    """One mesh file being read."""

    path: Path
    sources: list[Path] = field(default_factory=list)
    """The other files that it used."""
    notes: list[str] = field(default_factory=list)
    """Whatever in its materials cannot be honoured."""
    _textures: dict[Path, Texture] = field(default_factory=dict)

    def note(self, text: str) -> None:
        """Record a fault once."""
        if text not in self.notes:
            self.notes.append(text)

    def find(self, name: str) -> Path | None:
        """A file that the mesh names. Exporters often leave in a folder from their own machine."""
        folder = self.path.parent
        found = locate(folder, name) or locate(folder, PureWindowsPath(name).name)
        if found and found not in self.sources:
            self.sources.append(found)
        return found

    def texture(self, name: str) -> Texture | None:
        """An image file that the mesh names, or a note that it is missing."""
        found, name = self.find(name), PureWindowsPath(name).name
        if found is None:
            self.note(f"the texture {name} is missing")
            return None
        if found not in self._textures:
            try:
                self._textures[found] = Texture(read_image(found, 16))
            except RepscopeError:
                self.note(f"the texture {name} cannot be read")
        return self._textures.get(found)
