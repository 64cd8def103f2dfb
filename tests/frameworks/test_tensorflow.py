"""Runs TensorFlow apart: its threads would be in the way of the tests that fork."""

import subprocess
import sys
from pathlib import Path


def test_the_tensorflow_cases_pass_and_their_process_exits_cleanly(tmp_path):
    cases = Path(__file__).with_name("tensorflow_cases.py")
    line = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", tmp_path, cases]
    done = subprocess.run(line, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
