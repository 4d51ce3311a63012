import pytest

from robot_dynamics.analysis.findings import Findings, Table
from robot_dynamics.core.errors import RunError


def test_names_stay_text_even_if_they_are_not_unicode(tmp_path):
    table = Table("<i>", ("<u>",), [("<s>",)])
    page = Findings("<b>", [table], ["caf\udce9.csv"]).save(tmp_path).read_text(encoding="utf-8")
    assert all(f"&lt;{tag}&gt;" in page and f"<{tag}>" not in page for tag in "bius")
    assert "caf?.csv" in page


def test_a_full_disk_is_one_error(tmp_path):
    (tmp_path / ".result.json").symlink_to("/dev/full")  # The draft, which is written first.
    with pytest.raises(RunError, match=r"cannot write .*result\.json: No space left"):
        Findings("Replay").save(tmp_path)
    assert not list(tmp_path.iterdir())
