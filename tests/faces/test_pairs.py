import shutil

import numpy as np
import pytest

from repscope import RepscopeError
from repscope.stimuli.pairs import read_pairs


def test_pairs_follow_the_file(lfw):
    pairs = read_pairs(lfw)
    names = [[pairs.images[number].stem for number in pair] for pair in pairs.members]
    assert names[0] == ["Person_0_0_0001", "Person_0_0_0002"]
    assert names[16] == ["Person_0_1_0001", "Person_0_0_0002"]
    assert pairs.same.tolist() == ([True] * 15 + [False] * 15) * 4
    np.testing.assert_array_equal(pairs.fold, np.arange(120) // 30)
    assert read_pairs(lfw / "images").digest == pairs.digest


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (lambda text: text.replace("\n", "\r\n\r\n"), "utf-8-sig"),
        (lambda text: "My pairs;;;\n" + text.replace("\t", ";").replace("\n", ";\n"), "cp1252"),
        (lambda text: text.replace("\t2\n", "\t2.0\n"), "ascii"),
        (lambda text: text.upper(), "utf-16"),
        (lambda text: text.replace("\t", "  "), "ascii"),
    ],
)
def test_pairs_files_as_windows_and_excel_save_them(lfw, tmp_path, change, encoding):
    file = tmp_path / "pairs.csv"
    file.write_bytes(change((lfw / "pairs.txt").read_text()).encode(encoding))
    assert read_pairs(lfw, file).digest == read_pairs(lfw).digest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4\t15\n", "15\n", "number of folds"),
        ("4\t15\n", "5\t15\n", "promises 5 folds"),
        ("Person_0_1\t1\t2\n", "Person_0_1\t1\n", "Line 3 .* neither"),
        ("Person_0_1\t1\t2\n", "Person_0_1\t1\t9\n", "Line 3 .* image 9"),
        ("Person_0_1\t1\t2\n", "Person_0_1\t1\tPerson_0_2\t1\n", "Fold 1 .* 14 matched"),
    ],
)
def test_a_faulty_pairs_file_is_explained(lfw, tmp_path, old, new, message):
    (tmp_path / "pairs.txt").write_text((lfw / "pairs.txt").read_text().replace(old, new, 1))
    with pytest.raises(RepscopeError, match=message):
        read_pairs(lfw, tmp_path / "pairs.txt")


def test_a_damaged_face_is_named_before_any_work(lfw, tmp_path):
    shutil.copytree(lfw, tmp_path / "lfw")
    (tmp_path / "lfw/images/Person_3_9/Person_3_9_0002.png").write_bytes(b"")
    with pytest.raises(RepscopeError, match="Person_3_9_0002"):
        read_pairs(tmp_path / "lfw")


def test_two_copies_of_an_image_are_not_guessed_between(lfw, tmp_path):
    shutil.copytree(lfw, tmp_path / "lfw")
    shutil.copytree(lfw / "images" / "Person_0_0", tmp_path / "lfw" / "other")
    with pytest.raises(RepscopeError, match="both"):
        read_pairs(tmp_path / "lfw")
