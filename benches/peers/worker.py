"""Runs in a contender's environment, and takes its turns: `python -m peers.worker LOADER`.

It imports the loader once, and forks for each job, so that no row inherits the memory or the processes of
another. Commands come on stdin and replies go to stdout, one JSON object a line:

    a job    -> {"group": the fork's process group}, then {} once it is prepared
    "turn"   -> a `Turn`
    "end"    -> {"ended": the fork's exit status}, which also comes unasked if the fork dies

In place of a reply there may be {"error": what went wrong}.
"""

import atexit
import importlib
import json
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO

from peers import turn
from peers.job import Job


def _serve(loader: ModuleType, job: Job, commands: Iterator[Any], replies: TextIO) -> None:
    os.setpgrp()
    print(json.dumps({"group": os.getpid()}), file=replies)
    try:
        take_turn = turn.prepare(loader, job)
        print("{}", file=replies)
        while next(commands, "end") == "turn":
            print(json.dumps(take_turn()._asdict()), file=replies)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        said = f"{type(error).__name__}: {error}".strip().splitlines()[-1]
        print(json.dumps({"error": said[:200]}), file=replies)


def main() -> None:
    # Loaders print, and start processes that inherit stdin, so the pipes move out of their way.
    commands = map(json.loads, os.fdopen(os.dup(0)))
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # This handler runs last. Taking apart an interpreter that holds PyTorch would cost seconds for each job.
    atexit.register(os._exit, 0)
    loader = importlib.import_module(f"peers.loaders.{sys.argv[1]}")
    for fields in commands:
        # An "end" that a dead fork left unread.
        if not isinstance(fields, dict):
            continue
        fields.update({name: Path(fields[name]) for name in ("tree", "dataset", "mount")})
        if (fork := os.fork()) == 0:
            # Returning runs the loader's exit handlers, which free its shared memory.
            return _serve(loader, Job(**fields), commands, replies)
        status = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
        print(json.dumps({"ended": status}), file=replies)


if __name__ == "__main__":
    main()
