"""How every command behaves when something is wrong."""

import errno
import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import statewise as sw
from statewise.cli import terminal, values
from statewise.cli.parser import COMMANDS

FORMULA = "--formula 'y ~ y[t-1] + u[t-2]'"


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "statewise", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert all(name in done.stdout for name in COMMANDS)
    assert "argparse" in imported
    assert not imported & {"numpy", "pandas", "numba", "rich"}


def test_version(command):
    assert command("--version").out == f"statewise {sw.__version__}\n"


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "demo"])
def test_every_command_takes_the_reading_options(command, name):
    text = command(f"{name} --help").out
    assert all(option in text for option in ("--rain", "--area", "--step", "--missing", "--drop-flags", "--record"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rnu system.csv", "invalid choice"),
        ("run system.csv", "--out"),
        ("run system.csv --out o --sead 1", "--sead"),
        ("run system.csv --out o --seed -1", "whole number"),
        ("run absent.csv --out o", "absent.csv"),
        ("run system.csv --out o", "flow"),
        ("run system.csv --out o --output z --inputs u", "z"),
        ("run system.csv --out o --output y --inputs v", "v"),
        ("run system.csv --out o --output y --output other --inputs u", "one --output"),
        ("run system.csv --out o --output y --inputs u --states 'sum(u,'", "sum(u,"),
        ("run system.csv --out o --output y --inputs u --test soon", "soon"),
        ("run system.csv --out o --output y --inputs u --warmup 999", "warm-up"),
        ("run system.csv --out system.csv --output y --inputs u", "Cannot write"),
        ("demo --out system.csv/inside", "Cannot write"),
        ("identify system.csv", "--output"),
        ("identify system.csv --output y --delays 4-1", "range"),
        ("identify system.csv --output y --inputs u --delays u=1 2", "every input"),
        ("fit system.csv --formula 'y = u'", "~"),
        ("fit system.csv --formula 'y ~ w[t-1]'", "w"),
        (f"fit system.csv {FORMULA} --gate spline", "--gate"),
        (f"fit system.csv {FORMULA} --nvr 1", "--method kalman"),
        (f"fit system.csv {FORMULA} --out .", "folder"),
        (f"fit system.csv {FORMULA} --out model.csv", "netCDF"),
        (f"fit system.csv {FORMULA} --table ./system.csv", "overwrite the input"),
        (f"fit system.csv {FORMULA} --out same --table same", "its own name"),
        ("fit system.csv --method kalman", "--formula"),
        ("fit system.csv --experts gr5j", "gr5j"),
        ("fit system.csv --experts awbm '[]'", "empty"),
        ("fit system.csv --average", "two or more"),
        ("fit system.csv --expert-file absent.py", "absent.py"),
        ("prepare system.csv --out system.csv", "overwrite the input"),
        ("simulate system.csv system.csv --out s.csv", "not a statewise model"),
        ("simulate absent.nc system.csv --out s.csv --level 90", "between 0 and 1"),
        ("forecast absent.nc --threshold high", "number"),
        ("forecast absent.nc --state state.nc --hindcast", "--hindcast"),
        ("scenario absent.nc system.csv --change wetter", "NAME=VALUE"),
        ("batch system.csv --out o", "not a folder"),
        ("batch . --out .", "among the records"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(command, system, line, message):
    before = Path("system.csv").read_bytes()
    ran = command(line, check=False)
    errors = [text for text in ran.err.splitlines() if text.startswith("Error: ")]
    assert ran.status and not ran.out
    assert len(errors) == 1 and message in errors[0]
    assert [path.name for path in Path().iterdir()] == ["system.csv"]
    assert Path("system.csv").read_bytes() == before


def full_disk(descriptor):
    raise OSError(errno.ENOSPC, "full")


@pytest.mark.parametrize(
    ("accident", "status", "message"),
    [
        (lambda descriptor: signal.raise_signal(signal.SIGINT), 130, "Stopped"),
        (lambda descriptor: signal.raise_signal(signal.SIGTERM), 143, "Stopped"),
        (full_disk, 1, "No space left"),
    ],
)
def test_an_accident_while_writing_leaves_the_earlier_file(command, system, monkeypatch, accident, status, message):
    Path("clean.csv").write_text("earlier")
    monkeypatch.setattr(os, "fsync", accident)
    ran = command("prepare system.csv --out clean.csv", check=False)
    assert ran.status == status and message in ran.err
    assert Path("clean.csv").read_text() == "earlier"
    assert sorted(path.name for path in Path().iterdir()) == ["clean.csv", "system.csv"]


def test_progress_on_a_terminal_shows_brackets_as_text(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.progress("Starting") as report:
        report("y[t-1] and [/u]")
    with terminal.counter() as count:
        count(3, 7, "[red]river")
    assert all(text in screen.getvalue() for text in ("y[t-1] and [/u]", "3/7", "[red]river"))


def test_commas_inside_brackets_and_quotes_divide_nothing():
    assert values.split("a, sum(rain, 7),`b, c`,[x,[y,z]]") == ["a", "sum(rain, 7)", "`b, c`", "[x,[y,z]]"]
    assert values.tree(["x", "[y, [z, z]]"], str) == ["x", ["y", ["z", "z"]]]
