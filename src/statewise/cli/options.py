"""The groups of options that commands share. One that is not given stays None, and the library's default holds."""

from argparse import Action, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterable
from typing import Any

from statewise.cli import values

ROLES = ("rain", "flow", "pet", "temp")
FILES = ("missing", "dayfirst", "timezone", "decimal", "sheet")
TABLES = ("area", "latitude", "step", "stamps", "drop_flags", "record", "ignore_balance")
READING = (*ROLES, *TABLES, *FILES, "output", "inputs")
MAIN_JOB = ("states", "transform", "warmup", "test", "exclude")
ESDP = ("method", "noise", "refine", "transform", "reach", "where")
KALMAN = ("order", "spacing", "nvr", "nvr_steps", "neighbours", "criterion", "search_nvr")
DESIGN = ("gate", "predictors", "errors", "power", "sigma_predictors", "snow", "shared")
SAMPLING = ("min_ess", "sample")


def given(args: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named options that the user set."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


class Items(Action):
    """A list, whose items may be set apart by spaces or by commas, or come from repeats of the option."""

    def __init__(self, each: Any = str, **options: Any) -> None:
        super().__init__(nargs="+", type=lambda text: list(map(each, values.split(text))), **options)

    def __call__(self, parser: ArgumentParser, args: Namespace, lists: Any, option: str | None = None) -> None:
        setattr(args, self.dest, [*(getattr(args, self.dest) or ()), *(item for items in lists for item in items)])


def reading(parser: ArgumentParser, *, several_outputs: bool) -> None:
    add = parser.add_argument_group("reading the data").add_argument
    add("--rain", metavar="COLUMN", help="a name, position or expression, perhaps with a unit: 'P [in]'")
    add("--flow", metavar="COLUMN", help="likewise, as in 'Q [m3/s]'")
    add("--pet", metavar="COLUMN", help="likewise, for potential evapotranspiration")
    add("--temp", metavar="COLUMN", help="likewise, for air temperature. 'none' leaves a role out")
    outputs: dict[str, Any] = {"action": "extend", "nargs": "+" if several_outputs else 1}
    add("--output", **outputs, metavar="NAME", help="the output column of a system that is not a catchment")
    add("--inputs", action=Items, metavar="NAME", help="its input columns")
    add("--area", type=values.number, metavar="KM2", help="the catchment's area, which a discharge needs")
    add("--latitude", type=values.number, metavar="DEGREES", help="lets PET come from temperature")
    add("--step", metavar="DURATION", help="a longer step to resample to, such as 1D, or the step of undated rows")
    add("--stamps", choices=("start", "end"), help="which end of its interval a time marks (default: start)")
    add("--record", metavar="COLUMN", help="the column that tells separate records or traces apart")
    add("--drop-flags", action=Items, metavar="FLAG", help="quality flags whose values become gaps")
    add("--missing", action="append", metavar="CODE", help="a code for a missing value, such as -999. Repeatable")
    add("--dayfirst", action="store_const", const=True, help="01/02/2003 is in February")
    add("--monthfirst", action="store_const", const=False, dest="dayfirst", help="01/02/2003 is in January")
    add("--timezone", metavar="ZONE", help="the zone of the files' clock, such as Europe/London")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    add("--sheet", type=values.number_or_text, metavar="NAME", help="a workbook's sheet, by name or from 1")
    add("--ignore-balance", action="store_const", const=True, help="only warn of an impossible water balance")


def seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", "--rng", type=values.whole(0), default=0, metavar="N", help="(default: 0)")


def warmup(parser: ArgumentParser) -> None:
    parser.add_argument("--warmup", metavar="LENGTH", help="steps, or a duration such as 365D, left out at the start")


def level(parser: ArgumentParser) -> None:
    parser.add_argument("--level", type=values.share, help="the share that a band should hold (default: 0.9)")


def own_experts(parser: ArgumentParser) -> None:
    parser.add_argument("--expert-file", metavar="FILE.py", help="a Python file to run, which defines your own experts")


def main_job(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--states", action=Items, metavar="STATE", help="further candidate states: columns or expressions")
    add("--transform", choices=("log",), help="model the log of the output")
    warmup(parser)
    add("--test", type=values.number_or_text, help="what to hold out: a share (0.25), a length (730D) or START/END")
    add("--exclude", action=Items, metavar="START/END", help="periods whose output is neither fitted nor scored")
    seed(parser)


def esdp(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("ESDP").add_argument
    add("--method", choices=("spline", "kalman"), help="the estimator (default: spline)")
    add("--noise", type=values.noise, help="ar (default), arma, white, or orders such as 2,1")
    add("--refine", action=BooleanOptionalAction, help="minimise the free run's error (default: where that helps)")
    add("--transform", choices=("log",), help="model the log of the output")
    add("--reach", type=values.number, metavar="SHARE", help="how far past its fitted range a parameter goes on")
    add("--where", type=values.assignment, action="append", metavar="NAME=EXPRESSION", help="name an expression")
    add = parser.add_argument_group("ESDP with --method kalman").add_argument
    add("--order", type=int, choices=(0, 1, 2), help="of the random walk (default: 1, an integrated one)")
    add("--spacing", choices=("distance", "equidistant"), help="ESDP (default), or classic SDP")
    add("--nvr", type=values.number_or_text, help="a number, likelihood (default) or prediction")
    add("--nvr-steps", type=values.whole(1), metavar="N", help="how far ahead 'prediction' looks")
    add("--neighbours", type=values.whole(1), metavar="N", help="how many are averaged where there are several states")


def search(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the search (2 is fixed; 1-4 and 1,3 are searched)").add_argument
    add("--states", action=Items, metavar="STATE", help="candidate states: columns or expressions")
    for name, meaning in {
        "--output-lags": "how many past outputs (default: 1)",
        "--input-lags": "how many lags of each input (default: 1). NAME=ORDERS speaks of one input",
        "--delays": "the inputs' delay (default: 1), likewise",
        "--state-delays": "offer each bare state at these lags, in place of the delay",
    }.items():
        add(name, type=values.orders, nargs="+", action="extend", metavar="ORDERS", help=meaning)
    add("--max-states", type=values.whole(0), metavar="N", help="the most states for one parameter (default: 2)")
    add("--varying-delay", action="store_const", const=True, help="also try a delay that depends on a state")
    add("--time-varying", action="store_const", const=True, help="also offer time as a state")
    add("--exhaustive", action=BooleanOptionalAction, help="score every candidate (default: in a small space)")
    add("--criterion", choices=("paper", "aic"), help="what --method kalman ranks by (default: paper)")
    add("--search-nvr", type=values.number, metavar="NVR", help="its fixed NVR (default: 0.01)")


def sampling(group: Any) -> None:
    add = group.add_argument
    add("--min-ess", type=values.whole(1), metavar="N", help="sample until each bulk ESS is this large (default: 400)")
    add("--mode-only", action="store_const", const=False, dest="sample", help="stop at the posterior mode")


def hme(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("HME")
    add = group.add_argument
    add(
        "--experts",
        action=Items,
        metavar="EXPERT",
        help="awbm, full_awbm, gr4j, a model file, or one of your own. Brackets make a tree: gr4j '[awbm,awbm]'",
    )
    add("--average", action="store_const", const=True, help="fit each of --experts alone, and average by evidence")
    add("--gate", choices=("constant", "linear", "polynomial", "spline"))
    add("--predictors", action=Items, metavar="STATE", help="what the gates follow")
    add("--errors", choices=("boxcox", "gaussian"))
    add("--power", type=values.number, metavar="LAMBDA", help="of the Box-Cox transform")
    add("--sigma-predictors", action=Items, metavar="STATE", help="what each expert's log sigma follows")
    add("--snow", action=BooleanOptionalAction, help="put CemaNeige in front of the experts")
    add("--shared", action="store_const", const=True, help="experts of one kind share their stores")
    add("--sampler", choices=("lanes", "gibbs"), help="gibbs is the paper's scheme")
    sampling(group)
    add("--start", metavar="MODEL", help="an earlier fit of this model, in place of the global search")
    add("--posterior", type=values.netcdf, metavar="FILE.nc", help="write the draws, for ArviZ")
    add("--weights", type=values.csv, metavar="FILE.csv", help="write the experts' weights through time")
    own_experts(group)  # type: ignore[arg-type]
