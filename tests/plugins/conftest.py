import re
import subprocess
import sys

import pytest

from tests.conftest import ROOT

PAGE = (ROOT / "docs/plugins.md").read_text()


def write_manuals_package(folder):
    """The package that the manual shows, file by file."""
    (folder / "my_package").mkdir(parents=True)
    (folder / "my_package/__init__.py").touch()
    for name, code in re.findall(r"whole of `([\w/.]+)`.*?```python\n(.*?)```", PAGE, re.DOTALL):
        (folder / name).write_text(code)
    (folder / "pyproject.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A site-packages folder into which pip has installed the manual's package."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("venv") / "site-packages"
    write_manuals_package(source)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, source], check=True)
    return site


@pytest.fixture
def importable(monkeypatch):
    """Puts a folder on the path, and forgets at the end what was imported from it."""
    folders = []

    def forget():
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(tuple(folders)):
                del sys.modules[name]

    def add(folder):
        folders.append(str(folder))
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        forget()

    yield add
    forget()
