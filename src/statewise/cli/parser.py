"""The commands and their arguments."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import NoReturn

from statewise import __version__
from statewise.cli import options, values
from statewise.cli.options import Items


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}. See `{self.prog} --help`.\n")


def _files(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="delimited text, Excel, Parquet or netCDF")


def _model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model file, such as model.nc")
    options.own_experts(parser)


def _demo(parser: ArgumentParser) -> None:
    parser.add_argument("--out", default="statewise-demo", metavar="DIR", help="(default: statewise-demo)")
    options.seed(parser)


def _run(parser: ArgumentParser) -> None:
    _files(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="for report.html, summary.json and the models")
    options.main_job(parser)


def _batch(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="each file in it is a record, and so is each folder of files")
    add("--out", required=True, metavar="DIR", help="for a folder per record, summary.csv and index.html")
    add("--pattern", metavar="GLOB", help="take only the files whose names match, such as '*.csv'")
    add("--catalog", metavar="FILE.csv", help="a table with records' names first, and their area and latitude")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--workers", type=values.whole(1), metavar="N", help="local cores to use (default: all)")
    where("--scheduler", metavar="ADDRESS", help="run on a Dask cluster, such as tcp://HOST:8786")
    options.main_job(parser)


def _prepare(parser: ArgumentParser) -> None:
    _files(parser)
    parser.add_argument("--out", required=True, type=values.csv, metavar="FILE.csv")


def _identify(parser: ArgumentParser) -> None:
    _files(parser)
    parser.add_argument("--out", type=values.netcdf, metavar="MODEL.nc", help="write the best model")
    parser.add_argument("--table", type=values.csv, metavar="FILE.csv", help="write the whole ranking")
    for group in (options.warmup, options.seed, options.search, options.esdp):
        group(parser)


def _fit(parser: ArgumentParser) -> None:
    _files(parser)
    add = parser.add_argument
    add("--formula", help="fit this ESDP model, such as 'y ~ f(y[t-1]) * y[t-1] + u[t]'. Without it, an HME is fitted")
    add("--out", type=values.netcdf, metavar="MODEL.nc", help="write the model")
    add("--table", type=values.csv, metavar="FILE.csv", help="write the table of parameters")
    for group in (options.warmup, options.seed, options.esdp, options.hme):
        group(parser)


def _compare(parser: ArgumentParser) -> None:
    _files(parser)
    add = parser.add_argument
    add("--out", type=values.csv, metavar="FILE.csv", help="write the table")
    add("--best", type=values.netcdf, metavar="MODEL.nc", help="write the model with the lowest BIC")
    add("--experts", metavar="EXPERT", help="the kind of expert (default: awbm)")
    add("--predictors", action=Items, metavar="STATE", help="to try one by one (default: the paper's two)")
    add("--gates", action=Items, metavar="GATE", help="(default: linear, polynomial and spline)")
    add("--errors", choices=("boxcox", "gaussian"), help="(default: gaussian)")
    add("--test", type=values.number_or_text, help="a share or a length to hold out at the end (default: 0.25)")
    for group in (options.sampling, options.own_experts, options.warmup, options.seed):
        group(parser)


def _simulate(parser: ArgumentParser) -> None:
    _model(parser)
    _files(parser)
    add = parser.add_argument
    add("--out", required=True, type=values.csv, metavar="FILE.csv")
    add("--members", type=values.whole(1), metavar="N", help="write this many traces, in place of the mean and band")
    add("--no-noise", action="store_const", const=False, dest="noise", help="only the parameters' uncertainty")
    add("--initial", type=values.whole(0), metavar="K", help="let the first K observed outputs set the state")
    options.level(parser)
    options.seed(parser)


def _validate(parser: ArgumentParser) -> None:
    _model(parser)
    _files(parser)
    parser.add_argument("--out", type=values.csv, metavar="FILE.csv", help="write the scores")
    parser.add_argument("--test", metavar="START/END", help="score only this period")
    parser.add_argument("--exclude", action=Items, metavar="START/END", help="periods not to score")
    options.warmup(parser)
    options.level(parser)


def _forecast(parser: ArgumentParser) -> None:
    _model(parser)
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="recent forcing and observed output")
    add("--future", nargs="+", action="extend", metavar="FILE", help="(default: FILE's rows after the last output)")
    add("--out", type=values.csv, metavar="FILE.csv", help="write the quantiles and probabilities")
    add("--threshold", action=Items, each=values.number, metavar="FLOW", help="in the flow's original unit")
    add("--quantiles", action=Items, each=values.share, metavar="SHARE", help="(default: 0.05 0.25 0.5 0.75 0.95)")
    add("--horizon", metavar="LENGTH", help="steps or a duration to look ahead (default: all the forcing)")
    add("--state", metavar="STATE.nc", help="carry on from a saved state")
    add("--save-state", type=values.netcdf, metavar="STATE.nc", help="write the state after the observations")
    add("--members", type=values.whole(1), metavar="N", help="runs for each trace of the forcing (default: 1000)")
    add("--traces", type=values.csv, metavar="FILE.csv", help="write every member")
    add("--hindcast", action="store_true", help="instead, forecast each row of FILE from --horizon steps before it")
    options.level(parser)
    options.seed(parser)


def _scenario(parser: ArgumentParser) -> None:
    _model(parser)
    _files(parser)
    what = parser.add_mutually_exclusive_group(required=True).add_argument
    what("--change", type=values.assignment, action="append", metavar="NAME=EXPRESSION", help="'rain = 1.1 * rain'")
    what("--changed", nargs="+", metavar="FILE", help="files of the changed forcing")
    add = parser.add_argument
    add("--out", type=values.csv, metavar="FILE.csv", help="write the runs and their difference, step by step")
    add("--table", type=values.csv, metavar="FILE.csv", help="write the changes in the statistics")
    add("--members", type=values.whole(1), metavar="N", help="pairs of runs (default: 200)")
    for group in (options.level, options.warmup, options.seed):
        group(parser)


# Each command is the function of its name in a module of this package.
COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None], str]] = {
    "demo": ("studies", _demo, "run the main job on a synthetic catchment, beside its truth"),
    "run": ("studies", _run, "identify, fit and validate a model of a record, and write a report"),
    "batch": ("studies", _batch, "do that for every record in a folder, here or on a cluster"),
    "inspect": ("reading", _files, "show what is understood of some files"),
    "prepare": ("reading", _prepare, "write the clean table that models use"),
    "identify": ("fitting", _identify, "search for the orders, the delay and the states of an ESDP model"),
    "fit": ("fitting", _fit, "fit an ESDP formula or a mixture of experts"),
    "compare": ("fitting", _compare, "rank mixtures of experts by BIC and held-out scores"),
    "simulate": ("predicting", _simulate, "run a model freely on forcing"),
    "validate": ("predicting", _validate, "score a model on a record, beside its baselines"),
    "forecast": ("predicting", _forecast, "give quantiles of the coming flow, and its chance of passing a threshold"),
    "scenario": ("predicting", _scenario, "compare runs under changed forcing"),
}


def parse(argv: Sequence[str]) -> Namespace:
    """The arguments of one command. Help, the version and a mistake end the process."""
    description = "Find which states change a system's behaviour, fit that dependence, and predict with it."
    epilog = "Begin with `statewise demo`. `statewise COMMAND --help` lists a command's options."
    parser = _Parser(prog="statewise", description=description, epilog=epilog)
    parser.add_argument("--version", action="version", version=f"statewise {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name, (module, arguments, purpose) in COMMANDS.items():
        sentence = f"{purpose[0].upper()}{purpose[1:]}."
        command = commands.add_parser(name, help=purpose, description=sentence, allow_abbrev=False)
        command.set_defaults(module=module, parser=command)
        if name in argv[:1]:
            arguments(command)
            if name != "demo":
                options.reading(command, several_outputs=name == "identify")
    args, unknown = parser.parse_known_args(_with_negatives_joined(argv) or ["--help"])
    if unknown and hasattr(args, "files") and not any(word.startswith("-") for word in unknown):
        args.files += unknown  # argparse takes no files after an option
    elif unknown:
        args.parser.error(f"unrecognised arguments: {' '.join(unknown)}")
    return args


def _with_negatives_joined(argv: Sequence[str]) -> list[str]:
    """argparse would take the values in `--timezone -05:00` and `--missing -1e9` for options."""
    words: list[str] = []
    for word in argv:
        if words and words[-1] in ("--timezone", "--missing") and re.match(r"-[-.]*(\d|$)", word):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words
