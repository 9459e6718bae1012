import numpy as np
import pytest

from ndsb.datasets import list_images
from ndsb.datasets.files.locations import disk_file
from ndsb.datasets.sources.ifcb_volumes import volume_of

HEADER = "runSampleFast: False\nRunFastFactor: 4\nrunTime: 1200\ninhibitTime: 120\n"
ZEROS = "runTime: 0\ninhibitTime: 0\n"
CLOCK, RUN, INHIBIT = 1, 22, 23


def new_rows():
    """1,000 triggers in 1,200 seconds, of which 120 are inhibited: 4.5 mL."""
    rows = np.zeros((1000, 24))
    rows[:, [CLOCK, RUN, INHIBIT]] = np.arange(1, 1001)[:, None] * [1.2, 1.2, 0.12]
    return rows


def lines(rows):
    return [",".join(map(str, row)) for row in rows.tolist()]


@pytest.fixture
def volume(tmp_path):
    def find(header, rows):
        (path := tmp_path / "bin.hdr").write_text(header)
        return volume_of(disk_file(str(path)), rows, False, "D20240503T101500_IFCB150").millilitres

    return find


@pytest.mark.parametrize(
    "header", [HEADER, ZEROS, "", "runTime: 2400\ninhibitTime: 240", "runTime: 1200\ninhibitTime: 0"]
)
def test_no_damaged_row_or_header_changes_the_volume(volume, header):
    for place, scale, shift in [
        (np.s_[-1, RUN], 1, 700),
        (np.s_[-1, CLOCK], 1, 700),
        (np.s_[-1, INHIBIT], 1, 700),
        (np.s_[-1, INHIBIT], np.nan, 0),
        (np.s_[1, RUN], 1, 300),
        (np.s_[0, RUN:], 1, 300),
        (np.s_[500, INHIBIT], 0, 0),
        (np.s_[500:, INHIBIT], 1, 300),
        (np.s_[-50:, RUN:], 0, 0),
        (np.s_[:, RUN], 1, 1200),
        (np.s_[:, RUN:], 1, 1200),
    ]:
        rows = new_rows()
        rows[place] = rows[place] * scale + shift
        assert volume(header, lines(rows)) == pytest.approx(4.5, rel=0.002), place


def test_a_file_that_is_cut_short_gives_the_volume_of_the_rows_that_are_left(volume):
    rows = lines(new_rows())
    assert volume(HEADER, [*rows[:500], rows[500][:80]]) == pytest.approx(2.25)


def test_a_long_pause_counts_if_there_was_time_for_it(volume):
    rows = new_rows()
    rows[500:, [CLOCK, RUN, INHIBIT]] += 100
    assert volume(ZEROS, lines(rows)) == pytest.approx(4.5)


def test_the_header_stands_where_the_triggers_know_less(volume):
    rows = new_rows()
    assert volume(HEADER, []) == volume(HEADER, lines(rows[:1])) == volume(HEADER, lines(rows[:, :22])) == 4.5
    assert volume("run time = 1200 s   inhibit time = 120 s", []) == 4.5
    rows[:, INHIBIT] = 0
    assert (volume(HEADER, lines(rows)), volume(ZEROS, lines(rows))) == (4.5, None)


@pytest.mark.parametrize(
    ("flag", "factor", "expected"),
    [("True", 4, 18), ("1", "5.000", 22.5), ("true", 0, 4.5), ("0", 5, 4.5), ("1", "", None)],
)
def test_a_fast_run_takes_more_water(volume, flag, factor, expected):
    header = f"runSampleFast: {flag}\t\r\nRunFastFactor: {factor}\r\nrunTime: 1200\r\ninhibitTime: 120\r\n"
    assert volume(header, lines(new_rows())) == pytest.approx(expected)


def test_a_short_run_without_a_header_may_have_been_fast(volume):
    assert volume("", lines(new_rows()[:250])) is None


@pytest.mark.parametrize(("name", "least"), [("IFCB5_2015_151_000000", 0.073), ("IFCB5_2015_152_000000", 0.05)])
def test_an_old_bin_loses_a_least_time_at_each_trigger_also_past_midnight(name, least):
    rows = np.zeros((1000, 15))
    rows[:, [0, 1, 7, 8]] = np.arange(1, 1001)[:, None] + [0, 0.01, -0.99, 0]
    rows[600:, [1, 7, 8]] -= 24 * 3600
    rows = np.repeat(rows, 2, axis=0)
    assert volume_of(None, lines(rows), True, name).millilitres == pytest.approx(1000 * (1 - least) / 240)
    rows[-2:, 8] = 3000
    assert volume_of(None, lines(rows), True, name).millilitres == pytest.approx(999 * (1 - least) / 240)


def test_whois_old_bin_has_the_volume_that_pyifcb_gives(real_data):
    [sample] = list_images([real_data / "ifcb/whoi/data"], labelled=False).samples.values()
    assert sample.millilitres == pytest.approx(0.003391, abs=5e-7)
