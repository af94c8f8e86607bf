# A sentence's chrF, less the cost for each word of LAAL beyond the budget.
_target_: simulmask.training.rewards.QualityLessLag
budget: 3.0
cost: 5.0
