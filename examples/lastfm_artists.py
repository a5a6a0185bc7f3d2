"""
Artists from Last.fm plays
==========================

Recommend artists, and list similar ones, from real play counts. Download ``hetrec2011-lastfm-2k``
from https://grouplens.org/datasets/hetrec-2011/ (non-commercial use), unpack it, and run::

    python examples/lastfm_artists.py path/to/user_artists.dat
"""

import argparse

from skdebias import GradedIPSMF
from skdebias.datasets import load_lastfm

parser = argparse.ArgumentParser(description="Recommend artists from the HetRec Last.fm data.")
parser.add_argument("path", help="user_artists.dat, with artists.dat beside it, or their folder")
data = load_lastfm(parser.parse_args().path)
if data.item_names is None:
    parser.error("artists.dat, which holds the names, is not beside user_artists.dat")


def names(ids):
    return ", ".join(data.item_names[ids])


model = GradedIPSMF(random_state=0).fit(data.X, data.y)

plays = data.X.assign(plays=data.y).sort_values("plays", ascending=False)
for user in model.user_ids_[:4]:
    print(f"User {user} plays {names(plays['item'][plays['user'] == user][:5])}")
    print(f"  and may like {names(model.recommend(user, k=5)['item'])}\n")

for name in "Metallica", "Britney Spears", "Miles Davis", "Daft Punk", "The Beatles":
    for artist in data.item_names.index[data.item_names == name]:
        print(f"Like {name}: {names(model.similar_items(artist, k=5)['neighbor'])}")
