"""Runs Ray apart: in a process with no network and a home folder of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from support import services
from support.loading import python
from support.paths import RIGS


def test_the_ray_cases_pass(tmp_path):
    services.program("minio")
    cases = Path(__file__).with_name("ray_cases.py")
    line = [RIGS / "offline", sys.executable, "-m", "pytest", "-q", "--tb=short"]
    line += ["-p", "no:cacheprovider", "--basetemp", tmp_path, cases]
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without this file Ray asks the clouds' metadata services where it is. The variables keep it from
        # reporting usage, and from finding its own address by way of a public name server.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        env = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        env |= {"HOME": home, "RAY_TMPDIR": home}
        # A dozen processes import Ray, and would each compile it if the installer has not.
        env |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{home}/bytecode"}
        done = subprocess.run(line, env=env, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr


def test_ray_is_optional():
    script = """
        assert "ray" not in sys.modules
        sys.modules["ray"] = None
        try:
            import shardpack.ray
        except ModuleNotFoundError as error:
            print(error)
    """
    assert "pip install 'shardpack[ray]'" in python(script)
