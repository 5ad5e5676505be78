import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

import idx

SOUND = b"\0\0\x0b\x02" + struct.pack(">II2h", 1, 2, -2, 258)
types = st.sampled_from(["u1", "i1", "i2", "i4", "f4", "f8"])


@given(
    arrays(types, array_shapes(min_dims=0, max_dims=5, min_side=0)), st.sampled_from(["a", "a.gz"])
)
def test_round_trip(array, name):
    idx.write(name, array)
    assert_array_equal(idx.read(name), array, strict=True)


def test_the_bytes_are_the_format():
    idx.write("a", np.int16([[-2, 258]]))
    assert Path("a").read_bytes() == SOUND


@pytest.mark.parametrize(
    ("name", "content"), [("a.gz", SOUND), ("a", gzip.compress(SOUND, mtime=0))]
)
def test_gzip_is_told_by_content(name, content):
    Path(name).write_bytes(content)
    assert idx.read(name).tolist() == [[-2, 258]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (SOUND[:6], "truncated"),
        (SOUND[:-1], "truncated"),
        (SOUND + b"x", "more than"),
        (gzip.compress(SOUND, mtime=0)[:-9], "truncated"),
        (b"<!DOCTYPE html>", "web page"),
        (b"\0\0\x08\x02" + struct.pack(">II", 2**16, 2**16), "truncated"),
        (b"\0\0\x08\x02" + struct.pack(">II", 2**31, 2**31), "8 GiB"),
    ],
)
def test_damage_is_named(content, cause):
    Path("bad").write_bytes(content)
    with pytest.raises(idx.IdxError, match=f"bad: .*{cause}"):
        idx.read("bad")
