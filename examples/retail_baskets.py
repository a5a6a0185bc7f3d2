"""
Goes well with this basket
==========================

Learn from a shop's invoices, and serve a visitor who is known only by their basket. Run it as
``python examples/retail_baskets.py FOLDER``, with the Online Retail files in that folder.
"""

import sys

import pandas as pd

from skdebias import GradedIPSEASE
from skdebias.datasets import load_online_retail

if len(sys.argv) != 2:
    sys.exit("Usage: python examples/retail_baskets.py FOLDER")
data = load_online_retail(sys.argv[1])
sold = data.lines[data.lines["quantity"] > 0]

# Each invoice stands for a user, so that orders without a customer count too.
model = GradedIPSEASE(grade_power=0, random_state=0).fit(sold[["invoice", "item"]])

basket = pd.DataFrame({"invoice": "visitor", "item": ["22697", "22699"]})
lists = model.recommend("visitor", k=5, history=(basket, None))
print("In the basket:", ", ".join(data.item_names[basket["item"]]))
print("Suggested:", ", ".join(data.item_names[lists["item"]]))
