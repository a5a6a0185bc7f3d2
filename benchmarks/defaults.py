"""What the measured defaults leave: against other ridges, and against aiming at clicks."""

import numpy as np
from protocols import click_logs, show

from skdebias import BlendedRecommender, GradedIPSEASE, GradedIPSMF

MULTIPLES = 0.5, 1, 2, 4
SEEDS = range(3)


def against_other_ridges(task, solver):
    def ndcg(model):
        return task.ndcg(model.fit(task.X, task.y))

    scores = []
    for seed in SEEDS:
        model = GradedIPSMF(aim="clicks", solver=solver, random_state=seed)
        default, alpha = ndcg(model), model.alpha_
        model.set_params(unobserved_weight=model.unobserved_weight_, grade_power=model.grade_power_)
        others = [ndcg(model.set_params(alpha=multiple * alpha)) for multiple in MULTIPLES]
        scores.append([alpha, default, *others])
    alpha, default, *others = np.mean(scores, axis=0)
    by_multiple = {f"× {m}": score for m, score in zip(MULTIPLES, others, strict=True)}
    return {"alpha": alpha, **by_multiple, "default / best": default / max(others)}


def cost_of_aim(task):
    row = {}
    for kind in GradedIPSMF, GradedIPSEASE, BlendedRecommender:
        auto, clicks = (kind(aim=aim, random_state=0) for aim in ("auto", "clicks"))
        scores = [task.ndcg(model.fit(task.X, task.y)) for model in (auto, clicks)]
        row |= {(kind.__name__, "aim_"): auto.aim_, (kind.__name__, "kept"): np.divide(*scores)}
    return row


if __name__ == "__main__":
    tasks = click_logs()
    for solver in "sgd", "als":
        table = {name: against_other_ridges(task, solver) for name, task in tasks.items()}
        show(f"NDCG@10 by multiple of the default ridge, {solver}", table)
    costs = {name: cost_of_aim(task) for name, task in tasks.items()}
    show('aim="auto", and its share of the NDCG@10 of aim="clicks"', costs)
