"""Times every feature on one core, beside a yardstick, and prints the tables of docs/speed.md. It needs Linux.

    python everything.py                        everything
    python everything.py solving fit            the cases whose table or name holds one of these words
    python everything.py --only python          or "command", or "cold"
    python everything.py --keep DIR             keeps the inputs and figures, so that runs of parts add up

Times are processor seconds, user and system together. Each case runs in processes of its own.
"""

import argparse
import gc
import importlib
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jobs

HERE = Path(__file__).resolve().parent
MODULES = ("reading", "planning", "learning", "scoring", "keeping", "acting")
PARTS = ("python", "command", "cold")
BELLMARK, ITSELF = [sys.executable, "-m", "bellmark"], [sys.executable, str(HERE / "everything.py")]
IMPORTS = [sys.executable, "-c", "import numba, scipy.sparse.linalg, polars, gymnasium"]
START_UP = ("--help", "solve fishery-20.csv --gamma 0.95", "fit log-1000.csv --gamma 0.95", "train Taxi-v4 --seed 0")


def seconds(task: Callable[[], object]) -> float:
    def clock() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    gc.collect()
    start = clock()
    task()
    return clock() - start


def megabytes(entry: str) -> float:
    return int(re.search(rf"{entry}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def race(job: jobs.Job, enough: float) -> dict:
    """The best time of each side. They take turns, up to five, until `enough` seconds are spent.

    A first turn is slow to get its memory, which only a long job can ignore.
    """
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before, ours = megabytes("VmRSS"), [seconds(job.ours)]
    memory, plain = megabytes("VmHWM") - before, [seconds(job.plain)]
    while len(ours) < 5 and sum(ours) + sum(plain) < (enough if len(ours) > 1 else 5):
        ours.append(seconds(job.ours))
        plain.append(seconds(job.plain))
    return {"ours": min(ours) / job.calls, "plain": min(plain) / job.calls, "memory": memory}


def in_child(task: str, module: str = "", name: str = "") -> object:
    """What needs Bellmark. The parent stays small, since a child's peak memory starts from its parent's."""
    if task == "list":
        from jobs.inputs import fishery, log_file, model_file

        from bellmark.lessons.catalogue import LESSONS

        model_file(fishery, 20, "csv"), log_file(1000)
        tables = {}
        for module in MODULES:
            jobs.CASES.clear()
            title = importlib.import_module(f"jobs.{module}").__doc__
            tables[title] = [(module, name, case.yardstick) for name, case in jobs.CASES.items()]
        return tables, list(LESSONS)
    importlib.import_module(f"jobs.{module}")
    small = jobs.CASES[name].job(False)
    if task == "once":
        return small.ours() and None
    large = jobs.CASES[name].job(True)
    if jobs.written:  # the memory that making them left free would hide the job's own
        return None
    small.ours(), small.plain()
    gc.freeze()  # or each side would pay for the other's libraries at every collection
    figures = {"small": race(small, 0.2), "large": race(large, 1)}
    return figures | {"size": large.size, "commands": [small.command, large.command]}


def ask(*arguments: str) -> dict:
    """An answer of `in_child` for which it had to make no input and compile nothing."""
    for _ in range(3):
        child = subprocess.run([*ITSELF, "--child", *arguments], capture_output=True, text=True)
        if child.returncode:
            raise SystemExit(child.stderr)
        if (answer := json.loads(child.stdout.splitlines()[-1])) and "Compiling" not in child.stderr:
            break
    return answer


def process(command: list[str], *, cold: bool = False) -> dict:
    """Its time and peak memory. A folder that it changes is named `FOLDER.copy`, and is copied for it."""
    for copy in (Path(word) for word in command if word.endswith(".copy")):
        shutil.copytree(copy.stem, copy, dirs_exist_ok=True)
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | ({"NUMBA_CACHE_DIR": cache} if cold else {})
        child = subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        shown, (_, status, used) = child.stderr.read(), os.wait4(child.pid, 0)
        if status or (any(Path(cache).rglob("*.nbc")) and "Compiling" not in shown):
            raise SystemExit(f"{' '.join(command)} {'failed' if status else 'compiled in silence'}:\n{shown}")
    return {"seconds": used.ru_utime + used.ru_stime, "memory": used.ru_maxrss / 1000, "compiled": "Compiling" in shown}


def warm(command: list[str], times: int = 1) -> dict:
    runs = [process(command) for _ in range(times)]
    return warm(command) if runs[-1]["compiled"] else min(runs, key=lambda run: run["seconds"])


def measure_case(module: str, name: str, parts: list[str], known: dict) -> None:
    if "python" in parts or "commands" not in known:
        known |= ask("race", module, name)
    commands = [[*BELLMARK, *command.split()] for command in known["commands"] if command]
    if "command" in parts and commands:
        known["command"] = [warm(command) for command in commands]
    if "cold" in parts and module != "acting":  # where only the training would be timed
        known["cold"] = process(commands[0] if commands else [*ITSELF, "--child", "once", module, name], cold=True)


def measure_start(command: str, parts: list[str], known: dict) -> None:
    if "command" in parts:
        times = 5 if command in START_UP else 1
        known |= {"imports": warm(IMPORTS, times), "warm": warm([*BELLMARK, *command.split()], times)}
    if "cold" in parts:
        known["cold"] = process([*BELLMARK, *command.split()], cold=True)


def duration(value: float) -> str:
    scale, unit = next(
        pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")) if value >= 0.995 * pair[0]
    )
    return f"{float(f'{value / scale:.2g}'):g} {unit}"


def ratio(value: float) -> str:
    text = f"{float(f'{value:.2g}'):g}"
    return f"**{text}**" if float(text) > 2 else text


def usage(run: dict | None) -> str:
    return f"{duration(run['seconds'])}, {run['memory']:,.0f} MB" if run else ""


def case_row(name: str, yardstick: str, known: dict) -> dict[str, str]:
    small, large, (quick, slow) = known["small"], known["large"], known.get("command", (None, None))
    return {
        "Job": name,
        "Large input": known["size"],
        "Python": duration(large["ours"]),
        "More memory": f"{large['memory']:,.0f} MB",
        "Yardstick": yardstick,
        "Ratio": ratio(large["ours"] / large["plain"]),
        "Small: Python, yardstick": f"{duration(small['ours'])}, {duration(small['plain'])}",
        "Command, large": usage(slow),
        "Command, small": usage(quick),
        "First run": usage(known.get("cold")),
    }


def start_row(command: str, known: dict) -> dict[str, str]:
    times = f"{known['warm']['seconds'] / known['imports']['seconds']:.2f}" if "warm" in known else ""
    columns = {"Time and memory": usage(known.get("warm")), "Times the imports": times}
    return {"Command": f"`{command}`", **columns, "First run": usage(known.get("cold"))}


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    if rows:
        columns = [column for column in rows[0] if any(row[column] for row in rows)]
        lines = [columns, ["---"] * len(columns), *([row[column] for column in columns] for row in rows)]
        print(f"## {title}\n", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)


def main(words: list[str], parts: list[str]) -> None:
    record = Path("figures.json")
    figures = json.loads(record.read_text()) if record.exists() else {}
    tables, lessons = ask("list")

    def measured(title: str, name: str, measure: Callable, *arguments: str) -> bool:
        chosen = not words or any(word.lower() in f"{title}: {name}".lower() for word in words)
        if chosen and parts:
            measure(*arguments, parts, figures.setdefault(name, {}))
            record.write_text(json.dumps(figures))
        return chosen and bool(figures.get(name))

    commands = [*START_UP, *(f"lesson {lesson} --out figures" for lesson in lessons)]
    started = [command for command in commands if measured("Start-up", command, measure_start, command)]
    print_table("Start-up", [start_row(command, figures[command]) for command in started])
    for title, cases in tables.items():
        done = [(name, against) for module, name, against in cases if measured(title, name, measure_case, module, name)]
        print_table(title, [case_row(name, against, figures[name]) for name, against in done])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(in_child(*sys.argv[2:])))
        sys.exit()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS, help="with none, print what DIR holds")
    parser.add_argument("--keep", type=Path, metavar="DIR")
    given = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as scratch:
        (folder := given.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        main(given.words, given.only)
