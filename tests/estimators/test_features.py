import copy
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skdebias
from skdebias import (
    BlendedRecommender,
    GradedIPSEASE,
    GradedIPSMF,
    GradedIPSMFCV,
    SequentialRecommender,
)
from skdebias._data import encoding, text
from skdebias.baselines import ExpoMF, ItemPop, NaiveMF
from skdebias.model_selection import PairKFold

GENRES = np.array(["jazz", "punk", "soul"])
USERS = pd.DataFrame({"likes": GENRES[np.arange(240) % 3], "age": np.arange(240.0)})
ITEMS = pd.DataFrame({"genre": GENRES[np.arange(120) % 3], "price": np.arange(120.0) % 7})
# The last 30 users and items have no rows.
MATCH = np.arange(210)[:, None] % 3 == np.arange(90) % 3
X = np.argwhere(np.random.default_rng(0).random(MATCH.shape) < 0.01 + 0.3 * MATCH)


def small(kind=GradedIPSMF, **options):
    return kind(8, random_state=0, **options)


def on_genre(lists):
    return np.mean(lists["user"] % 3 == lists["item"] % 3)


def tags(table, n_noise=0):
    columns = sparse.csr_array(pd.get_dummies(table.iloc[:, 0]).to_numpy(float))
    noise = sparse.random_array((len(table), n_noise), density=0.01, random_state=0)
    return table.index.to_numpy(), sparse.hstack([columns, noise])


FORMS = {
    "frames": lambda table: table.sample(frac=1, random_state=0),
    "tags": tags,
    "thousands of tags": lambda table: tags(table, 2000),
    "dense": lambda table: (list(table.index), tags(table)[1].toarray()),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", [small(), small(solver="als"), small(GradedIPSMFCV)], ids=repr)
def test_ids_without_rows_are_served_from_their_features(form, model):
    model.fit(X, user_features=FORMS[form](USERS), item_features=FORMS[form](ITEMS))
    assert (len(model.user_ids_), len(model.item_ids_)) == (240, 120)
    assert on_genre(model.recommend(range(240), 5, items=range(90, 120))) > 0.9
    assert on_genre(model.recommend(range(210, 240), 5)) > 0.9


def test_ids_added_later_equal_those_listed_in_fit_and_survive_saving(tmp_path):
    model = small().fit(X, user_features=USERS[:225], item_features=ITEMS[:105])
    twins = ITEMS[90:105].set_axis(range(500, 515))[["price", "genre"]]
    model.add_items(twins).add_users(USERS[225:])
    np.testing.assert_allclose(model.item_factors_[105:], model.item_factors_[90:105], atol=1e-6)
    assert model.similar_items(500, 1)["score"][0] == pytest.approx(1)
    skdebias.save(model, tmp_path / "model")
    loaded = skdebias.load(tmp_path / "model").add_items(ITEMS[105:])
    assert on_genre(loaded.recommend(range(225, 240), 3, items=range(105, 120))) > 0.9
    loaded.partial_fit([[230, 110], [999, 110], [999, 777]])
    assert on_genre(loaded.recommend(230, 3, items=range(120))) == 1
    assert len(loaded.explain(230, 2)) == 1


@pytest.mark.parametrize("model", [small(), BlendedRecommender(random_state=0)], ids=repr)
def test_features_may_come_after_the_first_sale_and_be_replaced(model):
    def place(genre):
        model.add_items(pd.DataFrame({"genre": [genre], "price": 1.0}, [500]))
        fans = model.predict([[user, 500] for user in range(1, 210)])
        return GENRES[np.bincount(np.arange(1, 210) % 3, fans).argmax()]

    model.fit(X, item_features=ITEMS).partial_fit([[0, 500]])
    assert [place(genre) for genre in ("punk", "soul")] == ["punk", "soul"]
    assert 500 not in set(model.recommend(0, 999)["item"])


def test_gaps_unseen_categories_and_ids_without_features_are_ordinary():
    table = ITEMS[10:].assign(empty=np.nan, title=[f"t{n}" for n in range(110)], sale=True)
    table = table.astype({"genre": "category", "price": "Float64"})
    table.loc[10:14, ["genre", "price"]] = None
    model = small().fit(X, item_features=table)
    new = table[:2].assign(genre=["polka", None], price=[None, None]).set_axis([800, 801])
    vectors = model.add_items(new).item_factors_
    assert np.isfinite(vectors).all() and vectors[-1].any()
    np.testing.assert_array_equal(vectors[-1], vectors[-2])


def test_pure_noise_changes_little():
    rng = np.random.default_rng(0)
    users, items = (pd.DataFrame(rng.normal(size=(n, 50))) for n in (210, 90))
    plain, noisy = small().fit(X), small().fit(X, user_features=users, item_features=items)
    assert np.corrcoef(*(m.predict(np.argwhere(MATCH >= 0)) for m in (plain, noisy)))[0, 1] > 0.995


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (pd.concat([ITEMS, ITEMS[3:4]]), r"duplicate.*\(3\)"),
        (ITEMS.set_axis(ITEMS.index.astype(str)), "mismatch"),
        (ITEMS.set_axis(ITEMS.index + 1000), "set_index"),
        (ITEMS.assign(price=np.inf), "'price'.*infinite"),
        (ITEMS.assign(tags=[{"a": 1}] * 120), "'tags'.*nor a tag"),
        (ITEMS.assign(day=pd.Timestamp(0)), "'day'"),
        (([1, 2], np.ones((3, 2))), "2 ids"),
        (np.ones((120, 2)), "indexed by id"),
    ],
)
def test_bad_features_are_named(features, message):
    with pytest.raises((ValueError, TypeError), match=message):
        small().fit(X, item_features=features)


def test_bad_additions_are_named_and_change_nothing():
    model = small().fit(X, item_features=ITEMS[:100])
    before = copy.deepcopy(model)
    for call, message in [
        (lambda: model.add_users(USERS), "user_features"),
        (lambda: model.add_items(ITEMS[100:][["price"]]), "genre"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    np.testing.assert_array_equal(model.item_factors_, before.item_factors_)


@pytest.mark.parametrize("routing", [False, True])
def test_features_pass_through_pipelines_and_searches(routing):
    given = {"item_features" if routing else "gradedipsmf__item_features": ITEMS}
    grid, cv = {"gradedipsmf__ips_power": [0, 0.5]}, PairKFold(2, random_state=0)
    with sklearn.config_context(enable_metadata_routing=routing):
        search = GridSearchCV(make_pipeline(small()), grid, cv=cv, error_score="raise")
        search.fit(X, **given)
    assert on_genre(skdebias.recommend(search, range(50), 3, items=range(90, 120))) > 0.9


def new_vectors(column, later):
    model = small().fit(X, item_features=pd.DataFrame({"x": column}))
    return model.add_items(pd.DataFrame({"x": later}).rename(lambda n: n + 500)).item_factors_[120:]


JAZZ = np.arange(120) % 3 == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("plain", "other"),
    [
        (
            ([None, *JAZZ[1:] * 2.5], [2.5, None]),
            ([pd.NA, *map(Decimal, JAZZ[1:] * 2.5)], [Decimal("2.5"), pd.NA]),
        ),
        ((JAZZ, [True, False]), (JAZZ, [1, 0])),
        ((JAZZ * 1, [1, 0]), (JAZZ * 1, [True, False])),
        (
            (ITEMS["genre"], ["jazz", None]),
            ([[g, f"only {n}", g] for n, g in ITEMS["genre"].items()], [{"jazz", "new"}, []]),
        ),
    ],
    ids=["decimals", "flags as numbers", "numbers as flags", "tags"],
)
def test_other_spellings_of_a_feature_give_the_same_vectors(plain, other):
    expected = new_vectors(*plain)
    with sklearn.config_context(transform_output="pandas"):
        np.testing.assert_allclose(new_vectors(*other), expected, atol=1e-6)
    assert np.abs(expected[0] - expected[1]).max() > 0.05


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (7.5, "the same"),
        (None, "missing"),
        ("shop", "the same"),
        ([f"{n}.99" for n in range(120)], "one id alone"),
    ],
)
def test_a_feature_that_yields_nothing_is_named(column, reason):
    with pytest.warns(UserWarning, match=f"nothing. 'idle': [^;]*{reason}"):
        model = small(max_iter=2).fit(X, item_features=ITEMS.assign(idle=column))
    with pytest.warns(UserWarning, match="'genre': none of its values, such as 'JAZZ'"):
        model.add_items(ITEMS.assign(idle=column, genre="JAZZ")[:1].set_axis([500]))


def descriptions(n_items, seed=0):
    """Text that names each item's genre among words that say nothing."""
    filler = np.random.default_rng(seed).integers(40, size=(n_items, 2))
    texts = [
        f"Best of {GENRES[n % 3].upper()}: w{a}, w{b} ({n})" for n, (a, b) in enumerate(filler)
    ]
    return pd.Series(texts, name="title")


@pytest.mark.parametrize("model", [small(), BlendedRecommender(random_state=0)], ids=repr)
def test_plain_text_serves_new_items_and_survives_saving(model, tmp_path):
    texts = descriptions(150)
    texts[[3, 149]] = None
    model.fit(X, item_features=texts[:120])
    assert on_genre(model.recommend(range(210), 5, items=range(90, 120))) > 0.9
    skdebias.save(model, tmp_path / "model")
    lists = [
        own.add_items(texts[120:].rename(None)).recommend(range(210), 5, items=range(120, 150))
        for own in (model, skdebias.load(tmp_path / "model"))
    ]
    assert on_genre(lists[0]) > 0.9 and lists[0].equals(lists[1])


SPELLINGS = {
    "vowel signs": ("किताब कुर्ता चाय", "किताब कुर्ता चाय", "{} नया {}"),
    "accents": ("thé café crème", "the\u0301 cafe\u0301 CRE\u0300ME", "{} no {}"),
    "no spaces": ("绿茶 跑鞋 手表", "红茶 皮鞋 怀表", "新款{}{}号"),
    "joined tags": ("jazz punk soul", "jazz punk soul", "live|{}|{}"),
}


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize("n_sizes", [1, 6])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_words_of_any_script_place_new_items_however_many_share_a_title(name, n_sizes, dtype):
    fitted, later, form = SPELLINGS[name]
    titles = [form.format(fitted.split()[n % 3], n // 3 // n_sizes) for n in range(90)]
    model = small().fit(X, item_features=pd.Series(titles, dtype=dtype))
    model.add_items(pd.Series([form.format(kind, 777) for kind in later.split()], [300, 301, 302]))
    assert on_genre(model.recommend(range(210), 1, items=[300, 301, 302])) > 0.9


@pytest.mark.parametrize("join", [" ".join, list], ids=["words", "tags"])
def test_a_longer_description_scores_no_higher(join):
    rng, words = np.random.default_rng(0), [[f"{g}{n}" for n in range(12)] for g in GENRES]
    texts = [join(rng.choice(words[n % 3], 3, replace=False).tolist()) for n in range(90)]
    model = small().fit(X, item_features=pd.Series(texts))
    model.add_items(pd.Series([join(words[0][:3]), join(words[0])], [300, 303]))
    short, long = np.linalg.norm(model.item_factors_[-2:], axis=1)
    assert long < 1.3 * short


@pytest.mark.parametrize("cell", [np.asarray, list, lambda v: (20 * v).astype(np.int8)])
def test_a_column_of_arrays_is_a_vector(cell):
    vectors = np.eye(3)[np.arange(120) % 3] + np.random.default_rng(0).normal(0, 0.2, (120, 3))
    column = pd.Series([None, *map(cell, vectors[1:])])
    model = small().fit(X, item_features=column[:100]).add_items(column[100:])
    assert on_genre(model.recommend(range(210), 5, items=range(90, 120))) > 0.9
    with pytest.raises(ValueError, match="same length"):
        model.add_items(pd.Series([[0.5, 0.5]], [500]))


def test_the_columns_of_any_frame_go_by_name():
    frame = pytest.importorskip("polars").from_dict(ITEMS.to_dict("list"))
    model = small().fit(X, item_features=(range(120), frame))
    model.add_items(([500], frame[119:].select("price", "genre")))
    np.testing.assert_allclose(*model.item_factors_[-2:], atol=1e-6)


def test_a_table_that_a_search_has_cut_like_x_is_refused():
    rows = X[: len(ITEMS) * 4 : 4]
    search = GridSearchCV(small(), {"alpha": [1]}, cv=PairKFold(2), error_score="raise")
    with pytest.raises(ValueError, match="as a tuple"):
        search.fit(rows, item_features=ITEMS)
    assert (
        len(search.fit(rows, item_features=(ITEMS.index, ITEMS)).best_estimator_.item_ids_) == 120
    )


def test_text_that_says_nothing_does_no_harm():
    noise = descriptions(90).sample(frac=1, random_state=0).reset_index(drop=True)
    plain, noisy = (
        on_genre(
            BlendedRecommender(random_state=0).fit(X, item_features=given).recommend(range(210))
        )
        for given in (None, noise)
    )
    assert noisy > 0.98 * plain


def test_a_vocabulary_keeps_the_commonest_words_and_categories_stay_whole(monkeypatch):
    monkeypatch.setattr(text, "MOST_WORDS", 3)
    table = pd.DataFrame({"title": descriptions(120), "city": ["New York", "York"] * 60})
    found = encoding.Encoding.of(table)
    assert list(found.words["title"]) == ["jazz", "punk", "soul"]
    assert list(found.categories["city"]) == ["New York", "York"]


@pytest.mark.parametrize("graded", [False, True])
def test_a_blends_other_members_abstain_on_ids_that_only_features_tell_of(graded):
    timed = np.c_[X, np.random.default_rng(0).permutation(len(X))]
    y = np.random.default_rng(1).uniform(0.1, 1, len(X)) if graded else None
    members = [small(), GradedIPSEASE(), SequentialRecommender(), ItemPop(), NaiveMF(4), ExpoMF(4)]
    blend = BlendedRecommender(members, weights=[1, 6, 1, 1, 0, 1], time_col=2, random_state=0)
    blend.fit(timed, y, user_features=USERS[:225], item_features=ITEMS[:105])
    before = blend.predict(X[:50])
    blend.add_items(ITEMS[105:]).add_users(USERS[225:])
    np.testing.assert_allclose(blend.predict(X[:50]), before, atol=1e-6)

    assert on_genre(blend.recommend(range(240), 5, items=range(90, 120))) > 0.9
    assert on_genre(blend.recommend(range(210, 240), 5)) > 0.9
    assert (blend.recommend(range(210), 20)["item"] >= 90).mean() > 0.1  # they hold their own
    assert (blend.similar_items(110, 3)["neighbor"] % 3 == 110 % 3).all()
    lists = blend.recommend([0, 230], 30)
    np.testing.assert_allclose(blend.predict(lists[["user", "item"]]), lists["score"])
    blend.partial_fit([[230, 110, len(X)]], [0.5] if graded else None).forget(231, 111)
    assert on_genre(blend.recommend([230, 232], 5)) > 0.7


def test_a_blend_refuses_features_that_no_member_takes():
    with pytest.raises(ValueError, match="item_features needs a member"):
        BlendedRecommender([GradedIPSEASE()]).fit(X, item_features=ITEMS)
    with pytest.raises(ValueError, match="fitted with user_features"):
        BlendedRecommender().fit(X, item_features=ITEMS).add_users(USERS[230:])
