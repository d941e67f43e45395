"""Text levels are in the order that R gives them in an English locale."""

import os
import random
import subprocess
import sys
import unicodedata

import numpy as np
import pandas as pd
import pytest

import parity
from parity.data.collation import sort_collated
from parity.references.r.installation import find_r_home

R_PROGRAM = """
icuSetCollate(locale = "root")
labels <- vapply(strsplit(readLines(file("stdin")), " "), function(codes) intToUtf8(as.integer(codes)), "")
cat(match(levels(factor(labels)), labels) - 1L)
"""
ALPHABETS = {
    "ascii": "".join(map(chr, range(1, 128))),
    "ascii-ties": "aAb\x01\x7f\t",
    "latin": "aAbeéÉèßsSøOoæñ ıİ-_.,'’–1290²½$€£%+<≥µμ°lL·ŀ",
    "combining": "aeoéệ\u0301\u0323\u0308\u0327\u200d\u200f\xad",
    "cyrillic": "ийЙеёЕ\u0306\u0323ӥїґაᲐ",
    "cjk": "北京上海東大阪㐀𠀀あアァｱーが가각\u1100\u1161",
    "emoji": "😀🥰🫠👍🏽\u200d\ufe0f🇺🇸❤ab",
    "scripts": "ابأإآ\u064e\u0651\u0654אב\u061cเแกขา\u0e48ำक\u093c\u093f\u094d",
    "tibetan": "\u0f40\u0fb2\u0fb3\u0f71\u0f72\u0f73\u0f74\u0f80\u0f81\u0334",
    "unassigned": "a北\ue000\u0378\U000f0000\U0010fffd\ufffd",
}


def sort_in_r(labels):
    process = subprocess.run(
        [find_r_home() / "bin" / "Rscript", "--vanilla", "-e", R_PROGRAM],
        input="".join(" ".join(str(ord(character)) for character in label) + "\n" for label in labels),
        env=os.environ | {"LC_ALL": "C.UTF-8"},
        capture_output=True,
        text=True,
        check=True,
    )
    return [labels[int(index)] for index in process.stdout.split()]


def is_sortable(label):
    try:
        sort_collated([label, "é"])
    except parity.ParityError:
        return False
    return True


def fit_labels(labels):
    return parity.lm("y ~ g", pd.DataFrame({"g": labels, "y": np.arange(len(labels), dtype=float)}))


@pytest.mark.live_r
def test_every_assigned_character_sorts_as_in_r():
    characters = map(chr, range(1, sys.maxunicode + 1))
    labels = [character for character in characters if unicodedata.category(character) not in {"Cn", "Co", "Cs"}]
    assert sort_collated(labels) == sort_in_r(labels)


@pytest.mark.live_r
@pytest.mark.parametrize("alphabet", ALPHABETS.values(), ids=ALPHABETS)
def test_random_labels_sort_as_in_r(alphabet):
    generator = random.Random(0)
    labels = ["".join(generator.choices(alphabet, k=generator.randint(1, 5))) for _ in range(3000)]
    labels = list(filter(is_sortable, dict.fromkeys(labels)))
    assert len(labels) > 500
    assert sort_collated(labels) == sort_in_r(labels)


@pytest.mark.parametrize(("first", "second"), [("🥰", "a"), ("€", "1"), ("é", "f")])
def test_reference_level_is_first_in_r_order(first, second):
    assert list(fit_labels([second, first] * 2).coef.index) == ["(Intercept)", f"g{second}"]


def test_discontiguous_contraction_is_refused_unless_categorical():
    labels = ["и\u0323\u0306", "к"] * 2
    with pytest.raises(parity.ParityError, match="categorical"):
        fit_labels(labels)
    assert fit_labels(pd.Categorical(labels)).rank == 2
