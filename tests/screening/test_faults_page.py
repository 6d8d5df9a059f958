import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_worked_example_lists_the_faults_that_it_shows(cli):
    page = (ROOT / "docs/faults.md").read_text("utf-8")
    Path("sample_data").symlink_to(ROOT / "sample_data")
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], {})
    row = r"^(\w+) +(step|spike|stuck) +(\S+) +(\S+) +(\d+)"
    shown = re.findall(row, page, re.MULTILINE)
    assert len(shown) == 3
    assert re.findall(row, cli("inspect", "faulty.csv").out, re.MULTILINE) == shown
