"""A cached kernel is never stale."""

import importlib
import sys

import pytest

FILES = {
    "__init__.py": "",
    "tuning.py": "GAIN = 2.0\n",
    "inner.py": "from bridgefill.compiled import kernel\n@kernel\ndef offset():\n    return 1.0\n",
    "outer.py": "from bridgefill.compiled import kernel\nfrom upgraded.inner import offset\n"
    "from upgraded.tuning import GAIN\n@kernel\ndef answer():\n    return GAIN * 10 + offset()\n",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "upgraded").mkdir()
    for name, text in FILES.items():
        (tmp_path / "upgraded" / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return tmp_path / "upgraded"


def fresh_run():
    """The kernel's answer after a new import, and whether it came from the cache."""
    for name in [name for name in sys.modules if name.startswith("upgraded")]:
        del sys.modules[name]
    answer = importlib.import_module("upgraded.outer").answer
    return answer(), bool(answer.stats.cache_hits)


def test_a_change_in_another_file_is_compiled_anew_and_no_change_is_not(package):
    assert [fresh_run(), fresh_run()] == [(21, False), (21, True)]
    (package / "inner.py").write_text(FILES["inner.py"].replace("1.0", "5.0"))
    assert fresh_run() == (25, False)
    (package / "tuning.py").write_text("GAIN = 3.0\n")
    assert fresh_run() == (35, False)


def test_intrinsics_count_among_a_kernels_ingredients():
    from bridgefill import compiled
    from bridgefill.decompose import lanes, sifting

    seen = set()
    list(compiled._ingredients(sifting, seen))
    assert lanes.__name__ in seen
