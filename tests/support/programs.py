import os
import shutil

import pytest


def lacking(what):
    """CI installs every program, so a skip there would hide a test that no longer runs."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def require(*programs):
    if absent := [name for name in programs if not shutil.which(name)]:
        lacking(f"{' and '.join(absent)} on PATH")
