import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "latents.md"


def test_the_examples_run_and_print_the_table_on_the_page(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = PAGE.read_text()
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, {})
    _, controller, random, comparison, *_ = capsys.readouterr().out.splitlines()
    # The last column is a timing.
    for line in (controller.rsplit(maxsplit=1)[0], random.rsplit(maxsplit=1)[0], comparison):
        assert line in page
    assert (tmp_path / "success.png").stat().st_size > 1000
