"""Free-run error of the default `statewise.run` on the Silverbox and the cascaded tanks.

The first 50 outputs of a test record set the state, as the benchmarks' rules allow.

Usage: python benchmarks/nonlinear.py FOLDER     (silverbox.csv and cascaded_tanks.csv, with columns u, y and set)
"""

import argparse
import time
from pathlib import Path

import pandas as pd

import statewise as sw
from statewise.evaluation.scores import rmse

INITIAL = 50


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print("| Test record | RMSE, mV | Seconds to fit |\n|---|---|---|")
    for name in ("silverbox", "cascaded_tanks"):
        table = pd.read_csv(folder / f"{name}.csv")
        start = time.perf_counter()
        model = sw.run(table[table["set"] == "train"].reset_index(), output="y", inputs=["u"], rng=0).model
        seconds = time.perf_counter() - start
        for record, test in table[table["set"] == "test"].groupby("record" if "record" in table else "set"):
            run = model.simulate(test.reset_index(), initial=INITIAL)["mean"]
            print(f"| {name}, {record} | {1000 * rmse(test['y'][INITIAL:], run[INITIAL:]):.3g} | {seconds:.0f} |")


if __name__ == "__main__":
    main()
