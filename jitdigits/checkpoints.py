"""For --save: where an unfinished run is kept, and putting the finished model in its place."""

import argparse
import os
import shlex
import subprocess

from jitdigits import interrupts
from jitdigits.classifier import Classifier
from jitdigits.network.base import Network
from jitdigits.support import files


def choose_name(model: Network, args: argparse.Namespace) -> None:
    """Until a run has finished, it is kept beside --save, under a name that no other model has.

    Only the same run may write over the file that it resumes. With other settings it may ruin the
    model, so that file is kept.
    """
    is_same_run = bool(args.resume) and model.checked_settings() == model.settings_
    own_file = args.resume if is_same_run else None
    names = files.marked_names(args.save, "unfinished")
    args.checkpoint = next(n for n in names if not n.exists() or files.is_same_file(n, own_file))
    args.keeps_earlier = files.is_same_file(args.save, args.resume) and not is_same_run


def save_unfinished(model: Network, args: argparse.Namespace) -> None:
    model.save(args.checkpoint)
    interrupts.last_words[:] = [f"To go on, use {_flags_to_go_on(args)}"]


def _flags_to_go_on(args: argparse.Namespace) -> str:
    """This run's own flags, with --resume of the checkpoint for any model that it began with."""
    starts = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    starts.add_argument("--resume", "--start-from")
    words = ["--resume", str(args.checkpoint), *starts.parse_known_args(args.words)[1]]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def save_finished(model: Classifier, args: argparse.Namespace) -> None:
    if args.keeps_earlier:
        files.keep(args.save)
    model.save(args.save)
    interrupts.last_words.clear()
    if args.checkpoint:
        files.remove_if_ours(args.checkpoint)
