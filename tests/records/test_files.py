import errno

import pandas as pd
import pytest

from statewise import StatewiseError
from statewise.records import atomic, read, refuse_overwrite, write_csv


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), StatewiseError)]
)
def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(file, failure, raised):
    path = file("earlier")
    with pytest.raises(raised), atomic(path) as temporary:
        temporary.write_text("half")
        raise failure
    assert path.read_text() == "earlier"
    assert list(path.parent.iterdir()) == [path]


def test_a_new_file_has_ordinary_permissions(file, tmp_path):
    with atomic(tmp_path / "new" / "a.txt") as temporary:
        temporary.write_text("whole")
    assert (tmp_path / "new" / "a.txt").stat().st_mode == file("").stat().st_mode


def test_an_input_is_not_overwritten_under_another_name(file, tmp_path):
    path = file("data")
    (tmp_path / "link.csv").hardlink_to(path)
    refuse_overwrite([tmp_path / "other.csv"], [path])
    for name in ("link.csv", "absent/../river.csv"):
        with pytest.raises(StatewiseError, match="overwrite the input"):
            refuse_overwrite([tmp_path / name], [path])


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(5, 9),
        pd.date_range("2000-01-01", periods=4),
        pd.date_range("2000-01-01", periods=4, freq="250ms"),
        pd.date_range("2021-10-31", periods=4, freq="h", tz="Europe/London"),
    ],
)
def test_what_is_written_reads_back_and_holds_no_formula(index, tmp_path):
    columns = {"=y": [0.1 + 0.2, None, -1e-300, 4], "gap": [True, False] * 2, "note": ["=1+1", "@a", 'b,"c"', "-d"]}
    frame = pd.DataFrame(columns, index=index)
    write_csv(frame, tmp_path / "out.csv")
    as_a_spreadsheet_sees_it = pd.read_csv(tmp_path / "out.csv")
    assert not any(text[0] in "=@+-" for text in [*as_a_spreadsheet_sees_it, *as_a_spreadsheet_sees_it["note"]])
    back = read(tmp_path / "out.csv")
    assert list(back.index) == list(index)
    pd.testing.assert_frame_equal(back.set_axis(index), frame, check_dtype=False, check_exact=True)
