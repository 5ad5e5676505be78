"""Opening a file that may be packed, and knowing the files of other programs."""

import contextlib
import re
from collections.abc import Iterator
from typing import BinaryIO

from jitdigits.errors import PASSED_ON, InputError
from jitdigits.support.files import PathLike

SIGN_BYTES = 1 << 10  # at the start of a file, which show whether it is one of these
FOREIGN = {
    rb"PK.{28}[^\0]{,255}/data\.pkl|\x80\x02\x8a\nl\xfc\x9cF": "this is a PyTorch file, whose "
    "pickle could run code; open it with torch.load, and save its data with "
    "numpy.savez('digits.npz', images=X, labels=y), or copy its weights as docs/api.md shows",
    rb"\x08[\x03-\x1f][\x12:]": "this is an ONNX model, which is for other programs to run; "
    "--load and --model take the .npz of --save",
    rb"PK.{28}(indices|row)\.npy": "this is a sparse matrix of SciPy; save "
    "scipy.sparse.load_npz(path).toarray() with numpy.save",
}


@contextlib.contextmanager
def decompressed(path: PathLike) -> Iterator[BinaryIO]:
    """A file's bytes, whether it is plain or packed by gzip, bzip2 or xz."""
    from xopen import xopen  # slow to import

    # xopen gets the file without its name, so that it goes by the content: browsers unpack .gz.
    with open(path, "rb") as named, open(named.fileno(), "rb", closefd=False) as file:
        try:
            with xopen(file, "rb", threads=0) as stream:
                yield stream
        except PASSED_ON:
            raise
        except Exception:  # each decompressor fails in its own way
            raise InputError("the packed data is truncated or damaged; copy it again") from None


def foreign_kind(path: PathLike) -> str:
    """What a file of another program is, and how to convert it. Empty for any other."""
    with open(path, "rb") as file:
        head = file.read(SIGN_BYTES)
    return next((words for sign, words in FOREIGN.items() if re.match(sign, head, re.DOTALL)), "")
