"""What the name of a file or an array says: training or test, images or labels, and which set."""

import functools
import re
import unicodedata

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
FORMAT_WORDS = {"idx", "ubyte", "byte", "short", "int", "float", "double", "t", "of", "set"}
FORMAT_WORDS |= {"csv", "tsv", "txt", "npy", "npz", "arr", "mat", "parquet", "hdf", "arff", "xlsx"}
FORMAT_WORDS |= {"gz", "bz", "xz"}
_PART_WORDS = set().union(*PARTS.values(), *SHORT_PARTS.values())
_KNOWN = _PART_WORDS | LABEL_WORDS | IMAGE_WORDS | FORMAT_WORDS
_WORD = re.compile(r"[tT]10[kK]|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")
_LONG_PART = re.compile("(train(?:ing)?|test(?:ing)?)")
# What says that a name is that of a piece: part1, batch_a, 00001-of-00003, NumtaDB's training-a.
PIECE = re.compile(
    r"(?i:(?<![a-z])(?:part|piece|batch|chunk|shard))(?:[-_ .]?\d+|[-_ ][a-wA-W](?![a-zA-Z]))"
    r"|\d+-of-\d+|(?:(?<=training)|(?<=testing))-[a-w](?![a-z])"
)
LABEL_SAID = r"(?<![a-z])(?:label|class|digit|category|target)(?:[-_ =]|(?=\d))"  # and it follows
_AROUND_A_CLASS = re.compile(
    rf"(?i)^.*/|^(?:train|test)(?:ing)?(?:[_ ]|-|(?=\d))|^{LABEL_SAID}"
    r"|(?:[-_ ](?:train|test)(?:ing)?)?(?:\.[a-z]\w{1,6}(?:\.(?:gz|bz2|xz))?)?$"
)


@functools.lru_cache(1 << 14)
def words(name: str) -> list[str]:
    """Of "mnist_trainImages.npy" or "mnist-TRAINIMAGES.npy": mnist, train, images, npy."""
    found: list[str] = []
    for word in map(str.lower, _WORD.findall(name.replace(".h5", ""))):
        pieces = list(filter(None, _LONG_PART.split(word)))
        found += pieces if _KNOWN.issuperset(pieces) else [word]  # but "latest" stays whole
    return found


def part(name: str, allow_short: bool = True) -> str | None:
    """TRAIN, TEST, VALIDATION or None. In a path, the innermost name that tells decides."""
    for component in reversed(name.split("/")):
        said = set(words(component))
        if re.search(r"\.t(\.(gz|bz2|xz))?$", component):  # LIBSVM's mark of a test file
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
    """Of "id_7_label3.png": id, 7, label, 3, png. In "label_-1", the number keeps its sign."""
    pattern = r"(?<![^\W_])-[0-9]+|[0-9]+|[^\W\d_]+|[^\w\s./~()-]"
    return re.findall(pattern, unicodedata.normalize("NFC", name))


def numbers(name: str) -> set[str]:
    """Those that may tell one set from another."""
    return set(re.findall("[0-9]+", re.sub(r"(?i)idx\d|t10k|\.(bz2|h5|hdf5)", "", name)))


def classes(names: list[str]) -> list[str]:
    """The class that each name of a file or an array is, whole but for its suffix and its part.

    There are none if the names only count, as digits_v1 and digits_v2 do.
    """
    found = [_AROUND_A_CLASS.sub("", unicodedata.normalize("NFC", name)) for name in names]
    counted = {re.sub("[0-9]+", "0", name) for name in found}
    only_count = len(counted) == 1 and bool(words(found[0]))
    are_distinct = all(found) and 1 < len(set(found)) == len(found)
    return found if are_distinct and not (only_count or any(map(PIECE.search, names))) else []
