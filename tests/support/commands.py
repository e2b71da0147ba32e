import pytest

from wmscore.cli import main


def exit_code(*arguments):
    """Runs the command line in this process."""
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, arguments)))
    return ending.value.code or 0
