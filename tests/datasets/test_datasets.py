import csv

import numpy as np
import pandas as pd
import pytest

from skdebias.datasets import (
    load_coat,
    load_jester,
    load_lastfm,
    load_online_retail,
    load_yahoo_r3,
    make_graded_log,
    ratings_to_clicks,
)

PLAYS = "userID\tartistID\tweight\n2\t51\t13\n3\t52\t7\n"
YAHOO = "ydata-ymusic-rating-study-v1_0-{}.txt"


@pytest.mark.parametrize("confounding", [0, 1])
def test_the_simulation_follows_its_own_truth(confounding):
    data = make_graded_log(600, 300, confounding=confounding, random_state=0)
    at = data.X["user"], data.X["item"]
    np.testing.assert_array_equal(data.y, data.relevance[at])
    np.testing.assert_array_equal(data.X["propensity"], data.propensity[at])
    assert data.propensity.mean() == pytest.approx(0.08, rel=1e-3)
    assert len(data.y) == pytest.approx((data.propensity * data.relevance).sum(), rel=0.05)
    tie = np.corrcoef(data.propensity.ravel(), data.relevance.ravel())[0, 1]
    assert tie > 0.2 if confounding else abs(tie) < 0.1


def test_ratings_become_clicks_as_often_as_their_grade():
    X, y = ratings_to_clicks(np.zeros((20_000, 2)), np.full(20_000, 3), random_state=0)
    assert len(X) / 20_000 == pytest.approx(y[0], abs=0.01) == pytest.approx(0.1 + 0.9 * 7 / 31)


@pytest.mark.parametrize(
    "text",
    [
        PLAYS,
        "\ufeff" + PLAYS.replace("\n", "\r\n"),
        PLAYS + "\t\t\n\n",
        PLAYS.rstrip(),
        PLAYS.upper().replace("13", '"13.0"'),
    ],
)
def test_lastfm_as_people_save_it(tmp_path, text):
    (tmp_path / "user_artists.dat").write_bytes(text.encode())
    (tmp_path / "artists.dat").write_bytes('id\tname\n51\t"Al" Bjö\n52\tNA\n'.encode())
    for path in tmp_path, tmp_path / "user_artists.dat":
        data = load_lastfm(path)
        assert data.X.assign(y=data.y).to_numpy().tolist() == [[2, 51, 13], [3, 52, 7]]
        assert data.item_names.to_dict() == {51: '"Al" Bjö', 52: "NA"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAYS.replace("\t", ",").encode(), "tab-separated"),
        (PLAYS.replace("13", "1.300").encode(), r"'weight'.*row 0 \('1.300'\)"),
        (PLAYS[:-3].encode(), r"'weight'.*row 1"),
        (PLAYS.encode("utf-16"), "UTF-8"),
        (b"", "user_artists.dat"),
    ],
)
def test_an_unreadable_lastfm_file_is_named(tmp_path, content, message):
    (tmp_path / "user_artists.dat").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load_lastfm(tmp_path)


def test_coat_from_made_up_matrices(tmp_path):
    (tmp_path / "train.ascii").write_text("0 3 0\n5 0 0\n")
    (tmp_path / "test.ascii").write_text("1 0 0\n0 0 2\n")
    data = load_coat(tmp_path)
    assert data.X.assign(y=data.y).to_numpy().tolist() == [[0, 1, 3], [1, 0, 5]]
    assert data.y_test.tolist() == [1, 2] and data.item_features is None
    for text, message in (
        ("1 0 0\n", "shape"),
        ("1 0 0\n0 0\n", "no number"),
        ("9 0 0\n" * 2, "stars"),
    ):
        (tmp_path / "test.ascii").write_text(text)
        with pytest.raises(ValueError, match=message):
            load_coat(tmp_path)


def test_yahoo_from_made_up_rows(tmp_path):
    (tmp_path / YAHOO.format("train")).write_text("1\t14\t5\n2\t35\t1\n")
    with pytest.raises(FileNotFoundError, match="test"):
        load_yahoo_r3(tmp_path)
    (tmp_path / YAHOO.format("test")).write_text("1\t49\t3\r\n")
    data = load_yahoo_r3(tmp_path)
    assert data.X.assign(y=data.y).to_numpy().tolist() == [[1, 14, 5], [2, 35, 1]]
    assert data.X_test.assign(y=data.y_test).to_numpy().tolist() == [[1, 49, 3]]


def test_the_real_files(real_data):
    coat, lastfm = load_coat(real_data / "coat"), load_lastfm(real_data / "lastfm")
    assert (len(coat.y), len(coat.y_test), coat.propensity.shape) == (6960, 4640, (290, 300))
    assert (coat.user_features.shape, coat.item_features.shape) == ((290, 14), (300, 33))
    assert (len(lastfm.y), lastfm.y.max(), len(lastfm.item_names)) == (92_834, 352_698, 17_632)


def test_a_feedback_loop_keeps_the_click_law_and_noise_changes_only_the_grades():
    plain, noisy = (
        make_graded_log(
            2000, 100, exposure=0.3, feedback_rounds=3, grade_noise=noise, random_state=0
        )
        for noise in (0, 0.1)
    )
    assert noisy.X.equals(plain.X) and np.std(noisy.y - plain.y) == pytest.approx(0.1, abs=0.015)
    assert len(plain.y) == pytest.approx(np.sum(plain.propensity * plain.relevance), rel=0.04)
    once = make_graded_log(2000, 100, exposure=0.3, exposure_spread=0.1, random_state=0)
    looped = make_graded_log(
        2000, 100, exposure=0.3, exposure_spread=0.1, feedback_rounds=3, random_state=0
    )
    ties = [np.corrcoef(d.propensity.mean(0), d.relevance.mean(0))[0, 1] for d in (once, looped)]
    assert abs(ties[0]) < 0.3 < 0.8 < ties[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-10," * 99 + "10\r\n", None),
        ('"-10",' * 99 + '"10.0"\n\n', None),
        ("-10," * 99 + "99\n", "outside -10 to 10"),
        ("-10," * 99 + "\n", "no number"),
        ("-10,0;" * 50 + "\n", "ratings.csv"),
        ("1," * 100 + "1\n", "101 columns"),
    ],
)
def test_jester_from_made_up_rows(tmp_path, line, message):
    (tmp_path / "ratings.csv").write_bytes(("\ufeff" + line * 2).encode())
    if message:
        with pytest.raises(ValueError, match=message):
            load_jester(tmp_path)
    else:
        data = load_jester(tmp_path)
        assert data.ratings.shape == (2, 100) and data.y[[0, -1]].tolist() == [0.05, 1]
        assert data.X.iloc[-1].tolist() == [1, 99]


INVOICES = """InvoiceNo,StockCode,Quantity,InvoiceDate,CustomerID,Country
001,0042,6,2011-01-02 08:26:00,17.0,"Korea, South"
C02,0042,-6,2011-01-03 09:00,17,Peru
003,NA,2,2011-01-04,,Peru
"""


@pytest.mark.parametrize(
    "text", [INVOICES, "\ufeff" + INVOICES.replace("\n", "\r\n") + ",,,,,\r\n"]
)
def test_retail_keeps_codes_as_text_and_sets_purchases_apart(tmp_path, text):
    (tmp_path / "invoices.csv").write_bytes(text.encode())
    data = load_online_retail(tmp_path)
    assert data.X.to_numpy().tolist() == [[17, "0042", pd.Timestamp("2011-01-02 08:26")]]
    assert data.y.tolist() == [6] and data.item_names is None
    assert data.lines["item"].tolist() == ["0042", "0042", "NA"] and data.lines["user"].hasnans


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (INVOICES.replace("2011-01-04", "04/01/2011").encode(), r"'InvoiceDate'.*row 2"),
        (INVOICES.replace(",6,", ",6.5,").encode(), r"'Quantity'.*row 0"),
        (INVOICES.replace(",", ";").encode(), "comma-separated"),
        (INVOICES.encode("utf-16"), "UTF-8"),
        (b"", "invoices.csv"),
    ],
)
def test_an_unreadable_retail_file_is_named(tmp_path, content, message):
    (tmp_path / "invoices.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load_online_retail(tmp_path)


def test_artists_names_keep_their_quotes_and_a_spreadsheets_are_refused(tmp_path):
    names = ['"Quoted" Band', '12" Single', "Plain", "NA"]
    rows, file = [["id", "name"], *enumerate(names)], tmp_path / "artists.dat"
    file.write_text("".join(f"{key}\t{name}\n" for key, name in rows))
    (tmp_path / "user_artists.dat").write_text("userID\tartistID\tweight\n1\t2\t3\n")
    assert load_lastfm(tmp_path).item_names.tolist() == names
    with file.open("w", newline="") as stream:
        csv.writer(stream, delimiter="\t").writerows(rows)
    with pytest.raises(ValueError, match="a spreadsheet has doubled"):
        load_lastfm(tmp_path)
