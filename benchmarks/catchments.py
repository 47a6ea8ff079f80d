"""The default `statewise.run` against GR4J with CemaNeige (GR4H below a day), on steps that neither has seen.

Both are fitted to the first half of each record's first 20 years, after a warm-up, and scored on the second half.

Usage: python benchmarks/catchments.py FOLDER     (CSV files of date, rain, pet, flow and perhaps temp, in mm per step)
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from gr4j_baseline import baseline

import statewise as sw
from statewise.evaluation.scores import band, coverage, crps, kge, nse

LONGEST = pd.Timedelta(days=7305)


def held(flow: pd.Series, members: np.ndarray) -> float:
    """The share of flows above zero that the 90% band holds."""
    return coverage(flow.where(flow > 0), *band(members))


def monthly(flow: pd.Series, members: np.ndarray) -> float:
    """As `held`, for totals over the observed steps of each month."""
    totals = pd.DataFrame(np.column_stack([flow, members]), flow.index).dropna().resample("MS").sum()
    return held(totals[0], totals.to_numpy()[:, 1:])


def compare(path: Path) -> dict[str, float]:
    data = sw.read(path).fillna({"rain": 0})
    data = data[data.index < data.index[0] + LONGEST]
    warmup = min(pd.Timedelta(days=365) // (data.index[1] - data.index[0]), len(data) // 8)
    split = warmup + (len(data) - warmup) // 2
    forcing, flow = data.drop(columns="flow"), data["flow"][split:]
    start = time.perf_counter()
    study = sw.run(data[:split], rng=0)
    seconds = time.perf_counter() - start
    mean, members = (
        study.model.simulate(forcing)["mean"][split:],
        study.model.ensemble(forcing, rng=0).to_numpy()[split:],
    )
    ahead = study.model.forecast(data)[split:]
    # A record without PET still gets a rival, fed with the steady loss that closes its water balance.
    loss = (data["rain"] - data["flow"])[:split].mean()
    rival = baseline(
        data if "pet" in data and data["pet"].notna().any() else data.assign(pet=loss), split, warmup=warmup
    )
    theirs = nse(flow, rival.mean[split:])
    return {
        "NSE": nse(flow, mean),
        "NSE gain": nse(flow, mean) - theirs,
        "KGE gain": kge(flow, mean) - kge(flow, rival.mean[split:]),
        "CRPS ratio": crps(flow, members) / crps(flow, rival.ensemble[split:]),
        "Coverage": held(flow, members),
        "Monthly coverage": monthly(flow, members),
        "One-step NSE gain": nse(flow, ahead["mean"]) - nse(flow, rival.forecast[split:]),
        "One-step coverage": coverage(flow.where(flow > 0), ahead["lower"], ahead["upper"]),
        "ESDP NSE gain": nse(flow, study.esdp.simulate(forcing)["mean"][split:]) - theirs,
        "Seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    warnings.simplefilter("ignore", sw.StatewiseWarning)
    sw.demo()  # compiles
    table = pd.DataFrame({path.stem: compare(path) for path in sorted(parser.parse_args().folder.glob("*.csv"))}).T
    table.loc["**Median**"] = table.median()
    print(f"| Record | {' | '.join(table)} |\n|{'---|' * (table.shape[1] + 1)}")
    for name, row in table.iterrows():
        cells = (format(x, "+.3f" if "gain" in key else ".0f" if key == "Seconds" else ".3f") for key, x in row.items())
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
