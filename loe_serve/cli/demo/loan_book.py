"""A synthetic loan book for the demo. No row describes a real person."""

import numpy as np
import pandas as pd

# The special code in months_since_delinquency for an applicant who was never late.
NO_DELINQUENCY = -7


def synthetic_loan_book(rows: int = 6000, seed: int = 0) -> pd.DataFrame:
    """Generate loans with an `outcome` of repaid or default. About one in seven defaults."""
    rng = np.random.default_rng(seed)
    # Each applicant's financial health is not a column. It makes the columns correlate.
    health = rng.normal(size=rows)
    job = rng.choice(["office", "trade", "sales", "self-employed"], rows, p=[0.4, 0.3, 0.15, 0.15])
    purpose = rng.choice(["car", "home", "education", "refinance"], rows, p=[0.35, 0.3, 0.1, 0.25])
    owns = rng.random(rows) < 1 / (1 + np.exp(0.3 - 0.6 * health))
    income = np.round(np.exp(8.25 + 0.2 * health + rng.normal(0, 0.35, rows)), -1)
    debt_ratio = np.round(np.clip(rng.normal(32 - 5 * health, 10), 1, 85))
    score = np.round(np.clip(rng.normal(680 + 45 * health, 40), 350, 850))
    was_late = rng.random(rows) < 1 / (1 + np.exp(0.8 + 0.8 * health))
    months = np.where(was_late, np.ceil(rng.uniform(0, 72, rows)), NO_DELINQUENCY)
    undeclared_income = rng.random(rows) < np.where(job == "self-employed", 0.2, 0.03)
    log_odds = (
        -2.9
        - 0.016 * (score - 680)
        + 1.4 * (debt_ratio > 43)
        + 1.5 * (was_late & (months <= 18))
        + 0.9 * ((purpose == "refinance") & ~owns)
        + 1.2 * undeclared_income
        - 0.6 * np.log(income / 3800)
    )
    defaults = rng.random(rows) < 1 / (1 + np.exp(-log_odds))
    return pd.DataFrame(
        {
            "credit_score": score,
            "monthly_income": np.where(undeclared_income, np.nan, income),
            "debt_ratio": debt_ratio,
            "months_since_delinquency": months,
            "job": pd.Series(job).mask(rng.random(rows) < 0.04),
            "housing": np.where(owns, "own", "rent"),
            "purpose": purpose,
            "outcome": np.where(defaults, "default", "repaid"),
        }
    )
