"""What it takes to repeat a run: its command, its data, and the versions of its code."""

import argparse
import hashlib
import json
import platform

import numba
import numpy as np

import jitdigits
from jitdigits.classifier import Classifier
from jitdigits.datasets import Dataset
from jitdigits.jit import edits
from jitdigits.support.files import Json


def provenance(model: Classifier, data: Dataset, args: argparse.Namespace) -> Json:
    """For --json. docs/formats.md lists the keys."""
    parts = zip(("train", "validation", "test"), data, strict=True)
    versions = {module.__name__: module.__version__ for module in (jitdigits, numba, np)}
    return {
        "command": [args.script, *args.words],
        "data": np.ravel(args.data).tolist(),
        "images": {name: len(part.labels) if part else 0 for name, part in parts},
        "image_shape": model.image_shape_,
        "data_sha256": data_hash(data),
        "threads": model.thread_count(),
        "edited": sorted({f.__name__ for f in edits.used if edits.is_edited(f)}),
        "versions": versions | {"python": platform.python_version()},
        "platform": platform.platform(),
    }


def data_hash(data: Dataset) -> str:
    """Of the images and labels themselves, so a renamed file is the same and an edited one not."""
    digest = hashlib.sha256()
    for part in data:
        digest.update(json.dumps(part and [part.images.shape, part.labels.tolist()]).encode())
        digest.update(part.images.data if part else b"")
    return digest.hexdigest()
