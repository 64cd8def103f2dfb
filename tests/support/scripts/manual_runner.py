"""Runs pages' code samples, each page in a process of its own.

It imports the frameworks once, and forks for each job. A job is a line of JSON on stdin, and is answered with
a line that holds its exit code. TensorFlow's threads would be in the way of the tests that fork, which is why
this is a program of its own.
"""

import json
import multiprocessing
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

PAGE_SECONDS = 240


def run_shell(script: str) -> None:
    """Keeps what the script exports, for the samples after it."""
    save = '"$0" -c "import json, os; print(json.dumps(dict(os.environ)))" > .environment'
    subprocess.run(["bash", "-euxo", "pipefail", "-c", f"{script}\n{save}", sys.executable], check=True)
    os.environ.update(json.loads(Path(".environment").read_text()))


def run_page(page: str, blocks: list[tuple[int, str, str]], folder: str, environment: dict[str, str]) -> None:
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with open("output.log", "w") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    names = {"__name__": "__main__"}
    for line, language, code in blocks:
        print(f"--- {page}:{line}", flush=True)
        if language == "sh":
            run_shell(code)
        else:
            # The blank lines make a traceback name the line of the page.
            exec(compile("\n" * line + code, page, "exec"), names)


def main() -> None:
    for framework in ("torch", "torchvision", "tensorflow", "keras"):
        import_module(framework)
    for job in sys.stdin:
        child = multiprocessing.get_context("fork").Process(target=run_page, kwargs=json.loads(job))
        child.start()
        child.join(PAGE_SECONDS)
        child.kill()
        child.join()
        print(child.exitcode, flush=True)


if __name__ == "__main__":
    main()
