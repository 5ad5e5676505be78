"""What the name of a file or an array says: training or test, images or labels, and which set."""

import re
import unicodedata
from os.path import commonprefix

TRAIN, TEST, VALIDATION = "training", "test", "validation"
IMAGES, LABELS = "images", "labels"

PARTS = {
    TRAIN: {"train", "training"},
    TEST: {"test", "testing", "t10k"},
    VALIDATION: {"val", "valid", "validation"},
}
SHORT_PARTS = {TRAIN: {"trn", "tra", "tr"}, TEST: {"tst", "tes", "te"}, VALIDATION: set()}
LABEL_NAMES = ("label", "labels", "class", "target", "y", "digit", "category")  # of a column
LABEL_WORDS = {"y", "label", "labels", "lbl", "lbls", "target", "targets", "class", "gnd"}
IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data", "pixels", "features", "fea"}
# Words that say how data is stored, and not which data it is.
FORMAT_WORDS = {
    *("idx", "ubyte", "byte", "short", "int", "float", "double", "gz", "bz", "xz", "t"),
    *(
        "csv",
        "tsv",
        "txt",
        "npy",
        "npz",
        "arr",
        "mat",
        "parquet",
        "hdf",
        "arff",
        "xlsx",
        "of",
        "set",
    ),
}
_PART_WORDS = set().union(*PARTS.values(), *SHORT_PARTS.values())
_KNOWN = _PART_WORDS | LABEL_WORDS | IMAGE_WORDS | FORMAT_WORDS
_WORD = re.compile(r"[tT]10[kK]|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")
_LONG_PART = re.compile("(train(?:ing)?|test(?:ing)?)")


def words(name: str) -> list[str]:
    """Of "mnist_trainImages.npy" or "mnist-TRAINIMAGES.npy": mnist, train, images, npy."""
    found: list[str] = []
    for word in map(str.lower, _WORD.findall(name.replace(".h5", ""))):
        pieces = list(filter(None, _LONG_PART.split(word)))
        found += pieces if _KNOWN.issuperset(pieces) else [word]  # but "latest" stays whole
    return found


def part(name: str, allow_short: bool = True) -> str | None:
    """TRAIN, TEST, VALIDATION or None. In a path, the innermost name that tells decides."""
    for step in reversed(name.split("/")):
        said = set(words(step))
        if re.search(r"\.t(\.(gz|bz2|xz))?$", step):  # LIBSVM's mark of a test file
            return TEST
        parts = [p for p in PARTS if said & PARTS[p] or (allow_short and said & SHORT_PARTS[p])]
        if parts == [TRAIN, VALIDATION]:
            return TRAIN
        if parts:
            return parts[0] if len(parts) == 1 else None
    return None


def role(name: str) -> str | None:
    """IMAGES, LABELS or None. "image_labels" are labels."""
    said = set(words(name))
    if said & LABEL_WORDS or name.lower() in LABEL_NAMES:
        return LABELS
    return IMAGES if said & IMAGE_WORDS else None


def family(name: str) -> set[str]:
    """The words that tell one set from another, such as emnist and letters."""
    return set(words(name)) - _KNOWN


def tokens(name: str) -> list[str]:
    """Of "id_7_label3.png": id, 7, label, 3, png."""
    return re.findall(r"[0-9]+|[^\W\d_]+|[^\w\s./~()-]", unicodedata.normalize("NFC", name))


def numbers(name: str) -> set[str]:
    """Those that may number the pieces of a set."""
    return set(re.findall("[0-9]+", re.sub(r"(?i)idx\d|t10k|\.(bz2|h5|hdf5)", "", name)))


def differences(names: list[str]) -> list[str]:
    """What is left of each name without the words that all of them start and end with."""
    split = [list(filter(None, re.split(r"([0-9]+|[^\W\d_]+)", name))) for name in names]
    start, end = (len(commonprefix([each[::step] for each in split])) for step in (1, -1))
    return ["".join(each[start : len(each) - end]) for each in split]


def are_pieces(names: list[str]) -> bool:
    """Whether they differ only by a letter, or by a number that counts them."""
    marks = differences(names)
    if all(map(str.isdecimal, marks)):
        return max(map(int, marks)) < 2 * len(marks) + 1
    return len(marks) > 1 and all(len(mark) == 1 for mark in marks)
