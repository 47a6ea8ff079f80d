"""Write a file of each kind in the current format, with its predictions. Run it once, when the format version rises.

Usage: python tests/formats/write.py
"""

import math
from pathlib import Path

import pandas as pd

import statewise as sw
from statewise.pooling import Committee
from statewise.storage import FORMAT_VERSION


def bucket_step(stores, rain, pet, parameters):
    water = max(stores[0] + rain - pet, 0.0)
    flow = water * math.tanh(water / parameters[0])
    return (water - flow,), flow


BUCKET = sw.Expert("bucket", bucket_step, parameters={"capacity": sw.log_uniform(10, 9000)}, stores={"water": 10})


def predictions(fit, record):
    """The free run and a forecast, each with its band, as plain columns."""
    runs = pd.concat([fit.simulate(record), fit.forecast(record, horizon=2)], axis=1).select_dtypes(float)
    return runs.set_axis(range(runs.shape[1]), axis=1)


def fits(data):
    formula, states = "flow ~ f(wet) * flow[t-1] + rain + rain[t-1]", {"wet": "ema(rain, 10)"}
    esdp = sw.ESDP(formula, where=states).fit(data)
    kalman = sw.ESDP(formula, where=states, method="kalman").fit(data[:150])
    single, other = (sw.HME(name).fit(data[:300], rng=0) for name in ("awbm", "gr4j"))
    pool = sw.run(data.drop(columns="pet"), rng=0).model
    alike = {name: {"weight": 0.5} for name in ("spline", "walk")}
    return {
        "esdp": esdp,
        "esdp-kalman": kalman,
        "coupled": sw.identify(data, output=["flow", "pet"], inputs=["rain"]).best,
        "hme": sw.HME([["gr4j", BUCKET], esdp], snow=True).fit(data, rng=0, sample=False),
        "average": sw.average({"awbm": single, "gr4j": other}),
        "committee": Committee({"spline": esdp, "walk": kalman}, alike),
        "pool": pool,
    }


def main():
    folder = Path(__file__).with_name(f"version_{FORMAT_VERSION}")
    folder.mkdir()
    data = sw.synthetic_catchment(years=2, rng=0).round(3)
    data["temp"] = (6 * data["pet"] - 6).round(1)
    record = data[-60:]
    record.to_csv(folder / "record.csv")
    for kind, fit in (made := fits(data)).items():
        fit.save(folder / f"{kind}.nc")
        predictions(fit, record).to_csv(folder / f"{kind}.csv", float_format="%.7g", index=False)
    state = made["pool"].update(made["pool"].start(), record[:40])[1]
    state.save(folder / "pool.state")
    made["pool"].advance(state, record[40:])[0].to_csv(folder / "pool.state.csv", float_format="%.7g")


if __name__ == "__main__":
    main()
