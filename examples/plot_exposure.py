"""
What the correction changes
===========================

In this simulation a few items get most of the exposure, for no reason of quality. An uncorrected
model recommends those items. The corrected one leans on them less, and finds better ones.
"""

import matplotlib.pyplot as plt

from skdebias import GradedIPSMF
from skdebias.datasets import make_graded_log
from skdebias.inspection import (
    ExposureDisplay,
    LossCurveDisplay,
    PropensityDisplay,
    propensity_report,
)

data = make_graded_log(random_state=0)
models = {
    "Uncorrected": GradedIPSMF(ips_power=0, unobserved_weight=0.1, random_state=0),
    "Corrected (the defaults)": GradedIPSMF(random_state=0),
}

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
for name, model in models.items():
    lists = model.fit(data.X, data.y).recommend(model.user_ids_)
    ExposureDisplay.from_estimator(model, name=name, ax=left)
    truth = data.relevance[lists["user"], lists["item"]]
    right.hist(truth, bins=25, range=(0, 1), alpha=0.6, label=f"{name}: mean {truth.mean():.2f}")
left.set_title("Which items get recommended")
right.set(title="How much people like them", xlabel="True relevance", ylabel="Recommendations")
right.legend(loc="upper left")

# %%
# The report says what the weights cost.

print(propensity_report(model))

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
PropensityDisplay.from_estimator(model, ax=left)
LossCurveDisplay.from_estimator(model, ax=right)
plt.show()
