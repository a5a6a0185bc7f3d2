"""What is too large is refused by name, before it is allocated."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from skdebias import GradedIPSEASE
from skdebias._data import limits
from skdebias._methods.item_weights import ease
from skdebias.preprocessing import pairs_from_matrix

UNDER_A_CAP = """
import resource
import numpy as np, pandas as pd, pytest
from scipy.sparse import coo_array
from skdebias import *
from skdebias.baselines import ItemPop
from skdebias.compat import ImplicitAdapter
from skdebias.preprocessing import coclick_pairs

rows = np.arange(200_000)
bot = pd.DataFrame({"session": "bot", "item": rows, "position": rows, "click": rows % 4 == 0})
matrix = lambda size: coo_array(([1.0, 1.0], ([0, size - 1], [0, 1])))
adapter = ImplicitAdapter(GradedIPSMF(2, n_jobs=1)).fit(matrix(3), show_progress=False)
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**30,) * 2)
for call, message in [
    (lambda: coclick_pairs(bot), "session 'bot' .* limit is 10,000,000"),
    (lambda: coclick_pairs(bot.assign(session=rows // 4000)), "200,000,000 pairs needs"),
    (lambda: ClickModel().fit(bot, bot["click"]), "at most 1,000"),
    (lambda: ItemPop().fit(matrix(4 * 10**9)), "limit of 2,147,483,647"),
    (lambda: GradedIPSMF().fit(matrix(10**8)), "Every row and column is an id"),
    (lambda: adapter.fit(matrix(10**9)), "Every row and column is an id"),
    (lambda: adapter.partial_fit_users([10**9], matrix(1)), "Every row and column is an id"),
    (lambda: adapter.similar_items(0, N=10**9), "N=1,000,000,000"),
    (lambda: GradedIPSMF(10**5).fit(matrix(9)), "Lower n_components"),
    (lambda: GradedIPSMF().fit(matrix(2), item_features=([0, 1], matrix(10**7).T)), "features"),
    (lambda: GradedIPSEASE(n_neighbors=None).fit(bot), "Lower n_neighbors"),
]:
    with pytest.raises((ValueError, MemoryError), match=message):
        call()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it caps the address space")
def test_each_limit_is_named_under_a_memory_cap():
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()[-2000:]


def test_a_matrix_too_large_to_fit_still_gives_its_pairs():
    X, y = pairs_from_matrix(sparse.coo_array(([2.0], ([4 * 10**9], [7]))))
    assert X.to_numpy().tolist() == [[4 * 10**9, 7]] and y.tolist() == [2]


def test_the_item_model_learns_from_a_sample_of_a_huge_history_and_filters_it_all(monkeypatch):
    monkeypatch.setattr(ease, "MOST_CLICKS_PER_USER", 50)
    model = GradedIPSEASE().fit([*([0, item] for item in range(500)), [1, 500]])
    taught = model.similar_items(np.arange(500), 1)["score"] > 0
    assert 30 < taught.sum() < 70 and model.recommend(0)["item"].tolist() == [500]


@pytest.mark.parametrize(("n_items", "n_neighbors"), [(900, None), (3000, 5), (100, None)])
def test_the_item_models_check_covers_its_peak(n_items, n_neighbors, monkeypatch):
    rng, asked = np.random.default_rng(0), []
    X, y = rng.integers([3000, n_items], size=(50_000, 2)), rng.random(50_000)
    model = GradedIPSEASE(alpha=30, n_neighbors=n_neighbors, random_state=0).fit(X[:999], y[:999])
    monkeypatch.setattr(ease, "check_bytes", lambda needed, *_: asked.append(needed))
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < asked[0] < 4 * peak


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/pod/job", "pod/memory.max"), ("4:memory:/docker/abc", "memory/memory.limit_in_bytes")],
)
def test_a_containers_limit_is_seen(line, file, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"7:cpu:/other\n{line}\n")
    (tmp_path / file).parent.mkdir()
    (tmp_path / "memory.max").write_text("max\n")
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_CGROUP_ROOT", tmp_path)
    limits.check_bytes(2**28, "This", "")
    (tmp_path / file).write_text(f"{2**28}\n")
    with pytest.raises(MemoryError, match="This needs about"):
        limits.check_bytes(2**28, "This", "")
