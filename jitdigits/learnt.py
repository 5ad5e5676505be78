"""Knowing an image again by a hash of 8 bytes, so that no score counts what a model has learnt."""

import functools
import hashlib
import math
import zlib
from typing import NamedTuple, Self

import numpy as np

from jitdigits.inputs.arrays import as_rows
from jitdigits.storage.modelfile import Entries, ModelFile
from jitdigits.support.threads import in_pieces

IMAGES_IN_A_CALL = 1 << 13


def hashes(images: np.ndarray, threads: int = 1) -> np.ndarray:
    """Each image's bytes, four at a time, times random factors. Model files hold these, so never
    change it."""
    words, spare = divmod(math.prod(images.shape[1:]), 4)
    factors = _factors(words + spare)

    def of_rows(rows: np.ndarray) -> np.ndarray:
        whole_words = np.einsum("ij,j->i", rows[:, : 4 * words].view("<u4"), factors[:words])
        return whole_words + rows[:, 4 * words :] @ factors[words:]  # modulo 2⁶⁴

    if len(images) <= IMAGES_IN_A_CALL:
        return of_rows(as_rows(images))
    return in_pieces(of_rows, as_rows(images), IMAGES_IN_A_CALL, threads)


@functools.lru_cache(4)
def _factors(count: int) -> np.ndarray:
    return np.frombuffer(hashlib.shake_128(b"jitdigits").digest(8 * count), "<u8")


def checksum(image_hashes: np.ndarray, targets: np.ndarray) -> int:
    """Of a training set in its order, to notice that a resumed run was given another."""
    return zlib.crc32(image_hashes.astype("<u8").tobytes() + targets.astype("<i4").tobytes())


class Learnt(NamedTuple):
    """The images that a model has been trained on."""

    hashes: np.ndarray = np.zeros(0, np.uint64)  # sorted
    sample: np.ndarray = np.zeros(0, np.int64)  # all that formats 2 to 4 kept: CRC-32s of a few

    def with_more(self, more: np.ndarray) -> Self:
        more = np.sort(more[~self._holds(more)])
        is_first = np.append(True, more[1:] != more[:-1])[: len(more)]  # np.unique is slower
        places = np.searchsorted(self.hashes, more[is_first])
        return self._replace(hashes=np.insert(self.hashes, places, more[is_first]))

    def _holds(self, some: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.hashes, some, "right") > np.searchsorted(self.hashes, some)

    def includes(self, images: np.ndarray) -> np.ndarray:
        """For each image. If one is in the sample, any of the others may have been learnt too."""
        if len(self.sample) and np.isin(self.sample, list(map(zlib.crc32, images))).any():
            return np.ones(len(images), bool)
        return self._holds(hashes(images))

    def entries(self) -> Entries:
        return {"learnt_images": self.hashes, "known_images": self.sample}

    @classmethod
    def from_file(cls, stored: ModelFile) -> Self:
        exact = stored.array("learnt_images", np.uint64, (None,), absent=[])
        return cls(np.sort(exact), stored.array("known_images", np.int64, (None,), absent=[]))
