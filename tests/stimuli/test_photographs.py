import pickle

import pytest
from PIL import Image

from repscope.errors import RepscopeError
from repscope.stimuli import photos, table


def write(folder, *names):
    """Flat images whose grey is their place in `names`."""
    for grey, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4 + grey, 4), grey).save(folder / name)


def greys(design):
    """Each image's labels, by its grey."""
    return {
        design.row(row)[0, 0, 0]: [
            design.labels[n][i] for n, i in zip(design.names, cell, strict=True)
        ]
        for row, cell in enumerate(design.cells())
    }


def test_eth80_layout_with_its_masks(tmp_path):
    stems = [(cow, f"{cow}-{view}") for cow in ("cow10", "cow2") for view in ("000-000", "022-090")]
    masks = [f"{cow}/maps/{stem}-map.png" for cow, stem in stems]
    write(tmp_path, *[f"{cow}/{stem}.png" for cow, stem in stems], *masks)
    for pattern in ["{style}-{view}", "{style}/{style}-{view}.PNG", r"{style}\*-{view}"]:
        design = pickle.loads(pickle.dumps(photos(tmp_path, pattern)))
        assert design.labels == {"style": ["cow2", "cow10"], "view": ["000-000", "022-090"]}
        assert design.is_grid and greys(design)[1] == ["cow10", "022-090"]


def test_a_category_called_masks_is_kept(tmp_path):
    write(tmp_path, "masks/1.png", "masks/2.png", "hats/1.png")
    design = photos(tmp_path, "{kind}/{shot}", vary="kind")
    assert greys(design) == {0: ["masks"], 1: ["masks"], 2: ["hats"]}
    assert not design.is_grid


def test_images_that_do_not_match_are_reported(tmp_path):
    write(tmp_path, "a_-5.png", "a_-30.png", "a_2.5.png", "a_10.png", "sheet.png")
    with pytest.warns(UserWarning, match="1 of 5.*sheet"):
        assert photos(tmp_path, "a_{turn}").labels == {"turn": ["-30", "-5", "2.5", "10"]}
    with pytest.raises(RepscopeError, match="look like"):
        photos(tmp_path, "{a}+{b}")


def test_a_damaged_photograph_is_named_at_once(tmp_path):
    write(tmp_path, "a.png")
    (tmp_path / "b.png").write_text("<html>")
    with pytest.raises(RepscopeError, match=r"b\.png"):
        photos(tmp_path, "{name}")


def test_a_table_from_windows(tmp_path):
    write(tmp_path, "img/cafe\u0301.png", "img/b.png", "img/c.png")
    (tmp_path / "t.csv").write_text(
        "Path;Kind;n;lab;id\nimg\\café.png;NA;01;x;1\n.\\IMG\\B.PNG;NA;1;x;2\n"
        f"{tmp_path / 'img/c.png'};cat;1;x;3\n",
        encoding="utf-8-sig",
    )
    design = table(tmp_path / "t.csv", vary=["kind", "n"])
    assert greys(design) == {0: ["NA", "01"], 1: ["NA", "1"], 2: ["cat", "1"]}
    with pytest.raises(RepscopeError, match="its own id"):
        table(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("row", "vary", "message"),
    [
        ("gone.png,y", None, "Line 3.*gone.png"),
        ("a.png,", None, "Line 3.*has no kind"),
        ("a.png,y", "kynd", "no factor 'kynd'"),
    ],
)
def test_faults_in_a_table(tmp_path, row, vary, message):
    write(tmp_path, "a.png")
    (tmp_path / "t.csv").write_text(f"path,kind\na.png,x\n{row}\n")
    with pytest.raises(RepscopeError, match=message):
        table(tmp_path / "t.csv", vary=vary)
