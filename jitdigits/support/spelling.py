"""Words that look the same to a reader, though their characters differ."""

import contextlib
import unicodedata

import numpy as np

from jitdigits.errors import InputError


def spelt_like(known: np.ndarray, words: np.ndarray) -> np.ndarray:
    """The words, with one spelling for each: a known one if there is any.

    An é may be one character or two, which is the same word. ONE and one may be one word or two,
    so they are refused. Single letters of either case stay apart.
    """
    distinct, which = np.unique(words, return_inverse=True)
    exact = set(known.tolist())
    first = {_look(word): word for word in exact}
    spellings = []
    for word in distinct.tolist():
        other = word if word in exact else first.setdefault(_look(word), word)
        if unicodedata.normalize("NFC", other) != unicodedata.normalize("NFC", word):
            raise InputError(
                f"the labels {other!r} and {word!r} differ only in letter case, spaces or "
                "encoding; spell them alike or, if they are two classes, rename one"
            )
        spellings.append(other)
    return words if spellings == distinct.tolist() else np.array(spellings)[which]


def _look(word: str) -> str:
    with contextlib.suppress(UnicodeError):
        word = word.encode("windows-1252").decode()  # zÃ©ro is zéro, once read wrongly
    word = unicodedata.normalize("NFC", word.strip())
    return word.casefold() if len(word) > 1 else word
