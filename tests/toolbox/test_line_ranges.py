import pytest

from treadle import Retry
from treadle.toolbox import read_file


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (2, 3, "b\f\n\n[Lines 2-3 of 4.]"),
        (1, 1, "a\n[Lines 1-1 of 4.]"),
        (4, 99, "d\n[Lines 4-4 of 4.]"),
        (1, -1, "a\nb\f\n\nd"),
    ],
)
def test_a_range_of_lines(folder, start, end, expected):
    (folder / "f").write_bytes(b"a\r\nb\f\r\n\r\nd")
    assert read_file("f", start_line=start, end_line=end) == expected


def test_a_range_longer_than_a_page_says_where_to_go_on(folder):
    (folder / "f").write_text(("x" * 99 + "\n") * 1000)
    assert read_file("f", 11, end_line=900).endswith("[Lines 11-210 of 1000. For more, use start_line=211.]")
    with pytest.raises(Retry, match="cannot be below 50"):
        read_file("f", 50, end_line=10)
