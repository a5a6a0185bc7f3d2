"""The manual's code and the examples run."""

import re
import runpy
import shutil
import sys

import pandas as pd
import pytest
from manual import ROOT, SERVICE, blocks
from scipy.sparse import csr_matrix

from skdebias import BlendedRecommender, GradedIPSEASE
from skdebias.compat import ImplicitAdapter
from skdebias.metrics import ndcg_at_k
from skdebias.model_selection import pair_train_test_split

PAGES = [ROOT / "README.md", *sorted(set((ROOT / "docs").glob("*.md")) - {SERVICE})]
RIVALS = "implicit", "lightfm", "surprise"
pytestmark = pytest.mark.filterwarnings("ignore:.*(OpenBLAS|OpenMP).*")


def is_rivals(block):
    return block.startswith(tuple(f"from {name}" for name in RIVALS))


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_pages(page, tmp_path, monkeypatch):
    if page.name == "scale.md":
        pytest.importorskip("distributed")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(block for block in blocks(page) if not is_rivals(block)), names)
    assert any(hasattr(value, "n_features_in_") for value in names.values())


@pytest.mark.parametrize("rival", RIVALS)
def test_the_migration_pages_old_code(rival):
    pytest.importorskip(rival)
    setup, *rest = blocks(ROOT / "docs" / "migration.md")
    names = {}
    exec(setup + next(block for block in rest if block.startswith(f"from {rival}")), names)
    assert type(names["model"]).__module__.startswith(rival)


def test_a_new_part_is_served_scored_adapted_blended_and_saved(sim):
    names = {}
    exec("\n".join(blocks(ROOT / "docs" / "architecture.md")), names)
    matrix = csr_matrix((sim.y, (sim.X["user"], sim.X["item"])))
    train, test = pair_train_test_split(matrix, random_state=0)
    adapter = ImplicitAdapter(names["MeanGrade"]()).fit(train)
    lists = adapter.estimator_.recommend(range(matrix.shape[0]))
    assert adapter.recommend(4, train[4])[0].tolist() == lists.query("user == 4")["item"].tolist()
    assert adapter.estimator_.score(test) == pytest.approx(ndcg_at_k(lists, test))

    blend = BlendedRecommender([GradedIPSEASE(), names["MeanGrade"]()]).fit(train)
    assert blend.score_parts([[0, 1]])["mean_grade"].item() != 0
    assert "mean_grade__shrinkage" in set(blend.trials_["setting"])


def test_the_quick_start_shows_the_correction_helping(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    relevances = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()[-5:]]
    assert max(relevances[:3]) < relevances[3] < relevances[4]


def test_the_lastfm_example_names_fitting_artists(real_data, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["example", str(real_data / "lastfm" / "user_artists.dat")])
    runpy.run_path(str(ROOT / "examples" / "lastfm_artists.py"))
    output = capsys.readouterr().out
    assert re.search(r"Like Metallica:.*(Megadeth|Iron Maiden)", output)
    assert re.search(r"Like Miles Davis:.*(Coltrane|Monk|Mingus)", output)


def test_the_second_stage_survives_a_refit(real_data, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["example", str(real_data / "lastfm")])
    runpy.run_path(str(ROOT / "examples" / "second_stage.py"))
    blend, ranked = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert ranked > 0.97 * blend > 0.2


def test_the_basket_example_completes_a_tea_set(real_data, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["example", str(real_data / "retail")])
    runpy.run_path(str(ROOT / "examples" / "retail_baskets.py"))
    assert re.search("Suggested: .*PINK REGENCY TEACUP", capsys.readouterr().out)


def test_the_example_by_time_shows_time_helping(real_data, capsys, monkeypatch, tmp_path):
    lines = pd.read_csv(real_data / "retail" / "invoices.csv.gz", dtype=str)
    lines = lines[lines["StockCode"].str[4].isin(["1", "4", "7"])]  # a third of the catalogue
    lines.to_csv(
        tmp_path / "invoices.csv.gz",
        index=False,
        compression={"method": "gzip", "compresslevel": 1},
    )
    shutil.copy(real_data / "retail" / "products.csv", tmp_path)
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples" / "retail_next_month.py"))
    *others, timed = map(float, re.findall(r"0\.\d{3}", capsys.readouterr().out))
    assert timed > 1.2 * max(others)


def test_the_comparison_with_implicit_finds_a_gain(real_data, monkeypatch):
    pytest.importorskip("implicit")
    monkeypatch.setattr(sys, "argv", ["example", str(real_data / "lastfm")])
    table = runpy.run_path(str(ROOT / "examples" / "lastfm_against_implicit.py"))["table"]
    assert table.set_index("model").loc["ours", "difference_low"] > 0


def test_the_loops_example_estimates_the_true_clicks():
    table = runpy.run_path(str(ROOT / "examples" / "closed_loop.py"))["table"]
    assert (abs(table["clicks"] - table["truth"]) < table["high"] - table["low"]).all()


def test_judgments_teach_a_better_ranker_than_raw_clicks():
    ndcg = runpy.run_path(str(ROOT / "examples" / "learning_to_rank.py"))["ndcg"]
    assert ndcg["judgments"] > ndcg["raw clicks"] + 0.02
