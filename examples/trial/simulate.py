"""Writes the simulated trial beside this file. No row describes a real person."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

PATIENTS = {"central": 420, "coast": 150, "east": 260, "north": 310, "south": 190, "west": 70}
MICROMOLES_PER_MILLIGRAM = 88.4


def centre(rng: np.random.Generator, patients: int) -> pd.DataFrame:
    treated, late = rng.random(patients) < 0.5, rng.random(patients) < 0.4
    age = rng.normal(rng.normal(64, 2), 9, patients).round()
    baseline = rng.normal(0, 0.3)

    hazard = np.exp(baseline + np.log(0.7) * treated + 0.03 * (age - 64) + 0.7 * late) / 1200
    death, last_visit = rng.exponential(1 / hazard), rng.uniform(400, 1500, patients)
    days = np.ceil(np.minimum(death, last_visit)).astype(int)
    frailty = rng.gamma(1.5, 1 / 1.5, patients)
    return pd.DataFrame(
        {
            "arm": np.where(treated, "treated", "control"),
            "age": age.astype(int),
            "stage": np.where(late, "late", "early"),
            "creatinine": np.where(rng.random(patients) < 0.05, np.nan, rng.lognormal(0, 0.25, patients).round(2)),
            "days": days,
            "died": (death < last_visit).astype(int),
            "nausea": np.where(rng.random(patients) < expit(baseline - 1.5 + 0.6 * treated), "yes", "no"),
            "admissions": rng.poisson(frailty * days / 365 * np.exp(np.log(0.8) * treated + 0.4 * late)),
        }
    )


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for name, patients in PATIENTS.items():
        table = centre(rng, patients)
        if name == "coast":
            table["creatinine"] = (MICROMOLES_PER_MILLIGRAM * table["creatinine"]).round()
        table.to_csv(Path(__file__).with_name(f"{name}.csv"), index=False)
