"""The manual's web service, and the step of its image build that compiles the kernels."""

import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

import pytest
import registry
from manual import SERVICE, blocks

import skdebias


class Server(ThreadingMixIn, WSGIServer):
    pass


@pytest.fixture
def post(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    skdebias.save(model, "model.skd")
    exec(blocks(SERVICE)[0], names := {})
    names["MOST_BYTES"] = 120

    def post(path, **arguments):
        connection = HTTPConnection("127.0.0.1", server.server_port, timeout=120)
        connection.request("POST", path, json.dumps(arguments))
        with connection.getresponse() as response:
            return response.status, json.load(response)

    with make_server("127.0.0.1", 0, names["app"], Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield post
        server.shutdown()


def test_it_serves_while_updates_arrive(post, model):
    def visit(n):
        assert post("/events", pairs=[[f"guest-{n}", "i3"]], y=[5])[0] == 200
        return post("/recommend", users=[f"guest-{n}"], k=999, exclude=["i4"])[1]

    with ThreadPoolExecutor(4) as pool:
        for rows in pool.map(visit, range(20)):
            assert {row["item"] for row in rows} == set(model.item_ids_) - {"i3", "i4"}
    assert post("/forget", users="guest-7")[0] == 200
    guests = set(skdebias.load("model.skd").user_ids_) - set(model.user_ids_)
    assert guests == {f"guest-{n}" for n in range(20) if n != 7}
    for path, query in ("/recommend", {"users": "u1"}), ("/cart", {"items": ["i3"]}):
        rows = post(path, k=2, explore=0.5, examination=[1, 0.5], **query)[1]
        assert all(row["explored"] or row["propensity"] == 0.5 / row["rank"] for row in rows)
    assert post("/recommend", users=["u1"], exclude=["i1"] * 20)[0] == 413
    status, answer = post("/recommend", users=[7])
    assert status == 400 and "Type mismatch" in answer["error"]


AFTER_THE_BUILD = """
import io, sys
import numba, pandas as pd
import registry as every
from skdebias.datasets import make_coclick_log

def compiled():
    modules = [module for name, module in sys.modules.items() if "skdebias._kernels." in name]
    kernels = [value for module in modules for value in vars(module).values()]
    kernels = [k for k in kernels if isinstance(k, numba.core.dispatcher.Dispatcher)]
    return {(k.__name__, str(types)) for k in kernels for types in k.signatures}

ready, log = compiled(), every.LOG
models = [every.fitted(name) for name in every.RECOMMENDERS]
models += [skdebias.GradedIPSMF(n, max_iter=2, solver=s).fit(log) for n, s in SETTINGS]
for model in models:
    skdebias.save(model, file := io.BytesIO())
    model = skdebias.load(file).partial_fit(log[:3].assign(item="new"), [1, 1, 1])
    model.recommend(["user-1", "?"], items=log[:50], history=(log[:3], [1, 1, 1]))
    model.recommend(model.user_ids_, item_groups={"new": 1}, max_per_group=1)
    model.forget("user-2").similar_items("new", exclude="item-1")
    model.score(log, log["plays"])
pages = make_coclick_log("catalog", n_items=30, n_pages=500, random_state=0).log
pairs, clicks, _ = skdebias.preprocessing.coclick_pairs(pages)
skdebias.CoClickEmbedding(item_bias=True).fit(pairs, clicks).predict(pairs)
skdebias.ClickModel().fit(pages, pages["click"]).predict(pages)
assert compiled() == ready, compiled() - ready
"""


def test_nothing_is_compiled_after_the_image_build():
    build = re.search(r'RUN python -c "(.*)"', SERVICE.read_text(encoding="utf-8"))[1]
    code = f"{build}\nSETTINGS = (64, 'sgd'), (40, 'als'), (200, 'sgd')\n{AFTER_THE_BUILD}"
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(registry.__file__).parent,
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode()[-3000:]
