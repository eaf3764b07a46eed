import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

FOLDS, EACH = 4, 15


@pytest.fixture(scope="session")
def lfw(tmp_path_factory):
    """A small folder laid out like LFW. A person is a texture, and a photograph adds another."""
    root, rng = tmp_path_factory.mktemp("lfw"), np.random.default_rng(0)

    def texture():
        noise = gaussian_filter(rng.standard_normal((48, 48)), 1.5)
        return noise / noise.std()

    lines = [f"{FOLDS}\t{EACH}"]
    for fold in range(FOLDS):
        people = [f"Person_{fold}_{number}" for number in range(EACH)]
        for person in people:
            (root / "images" / person).mkdir(parents=True)
            look = texture()
            for photograph in (1, 2):
                grey = (128 + 18 * look + 22 * texture()).clip(0, 255).astype(np.uint8)
                Image.fromarray(grey).save(
                    root / "images" / person / f"{person}_000{photograph}.png"
                )
        lines += [f"{person}\t1\t2" for person in people]
        lines += [f"{a}\t1\t{b}\t2" for a, b in zip(people, np.roll(people, 1), strict=True)]
    (root / "pairs.txt").write_text("\n".join(lines) + "\n")
    return root
