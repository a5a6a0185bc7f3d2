"""
What the correction changes
===========================

In this simulation, grades are noisy, and items that were clicked early get shown more. A model that
aims at clicks recommends those items. One that aims at relevance finds better ones.
"""

import matplotlib.pyplot as plt
import pandas as pd

from skdebias import GradedIPSMF
from skdebias.datasets import make_graded_log
from skdebias.inspection import (
    ExposureDisplay,
    PropensityDisplay,
    TradeOffDisplay,
    propensity_report,
)
from skdebias.model_selection import pair_train_test_split

data = make_graded_log(grade_noise=0.2, feedback_rounds=3, random_state=0)
grades = pd.Series(data.y).groupby(data.X["item"])
best_graded = ((grades.sum() + 5 * data.y.mean()) / (grades.size() + 5)).nlargest(10).index

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
for aim in "clicks", "auto", "relevance":
    model = GradedIPSMF(aim=aim, random_state=0).fit(data.X, data.y)
    ExposureDisplay.from_estimator(model, name=f'aim="{aim}"', ax=left)
    lists = model.recommend(model.user_ids_)
    truth = data.relevance[lists["user"], lists["item"]].mean()
    right.bar_label(right.barh(f'aim="{aim}"', truth), fmt="%.2f", padding=3)
baseline = right.barh("Best mean grade", data.relevance[:, best_graded].mean(), color="0.6")
right.bar_label(baseline, fmt="%.2f", padding=3)
left.set_title("Which items get recommended")
right.set(title="How much people like them", xlabel="True relevance of the top 10", xlim=(0, 1))
right.invert_yaxis()

# %%
# A real log has no truth to look at. The trade-off shows what each aim costs in held-out clicks,
# and what the model expects it to gain. The report says what the weights cost.

X_train, X_test, y_train, y_test = pair_train_test_split(data.X, data.y, random_state=0)
model = GradedIPSMF(random_state=0).fit(X_train, y_train)
print(propensity_report(model))

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
TradeOffDisplay.from_estimator(model, X_test, y_test, ax=left)
PropensityDisplay.from_estimator(model, ax=right)
plt.show()
