"""Cuts the power of a machine whose pool is at work, and checks the pool against the ledger.

Each boot starts the pool, reports what it has kept, and gives it more work until the cut. The last
is left to drain. A seed fixes the choices, but not the guest's timing.
"""
import argparse
import collections
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

from ledger import Ledger, Task
from machine import HERE, Machine

SHELLS = "a", "b"  # each has a class of that name, and is alone in capping it
STEPS = 60  # of each shell in each boot; the cut comes long before they run out
CUT_EVENTS = "submitting", "submitted", "began", "ended", "waited", "cancelled", "capped"
BOOT_SECONDS_MAX = 300


def plan_task(rng, name, earlier):
    retries, preemptible = rng.choice([(0, False)] * 3 + [(1, False), (3, False), (0, True)])
    return Task(name, class_name=rng.choice(SHELLS + ("free",) * 4),
                priority=rng.choice([0, 0, 0, -1, 5]), retries=retries, preemptible=preemptible,
                after=rng.choice(earlier) if earlier and rng.random() < 0.3 else None,
                lines=rng.choice([0, 0, 3, 2000]), seconds=rng.choice([0, 0.1, 0.3, 1, 4]),
                failures=rng.choice([0] * 6 + [1, 2]))


def submission(task):
    options = f"--class {task.class_name} --priority {task.priority} --retries {task.retries}"
    if task.preemptible:
        options += " --preemptible"
    if task.after:
        options += f" --after ${task.after.name}"
    return f"submit {task.name} {options} -- {task.command()}"


def plan_shell(rng, ledger, boot, shell):
    known = ledger.acknowledged()[-4:]
    steps = [f"{task.name}={task.id}" for task in known]
    for step in range(STEPS):
        kind, = rng.choices(["submit", "cancel", "cap"], [8, 1, 1])
        if kind == "cap":
            steps.append(f"cap {shell} {rng.choice([0, 1, 2, 3, 'none'])}")
        elif kind == "cancel" and known:
            name = rng.choice(known[-3:]).name
            steps.append(f"cancel {name} ${name}")
        else:
            task = plan_task(rng, f"{shell}{boot}_{step}", known[-4:])
            ledger.tasks[task.name] = task
            known.append(task)
            steps.append(submission(task))
            if rng.random() < 0.4:
                steps.append(f"await {task.name} ${task.name} &")
    return ["(", *steps, "enter idle", ") &"]


def plan_checks(ledger):
    logs = [f"log {task.name} {task.id} {task.lines}" for task in ledger.acknowledged()
            if task.status == "done" and task.lines and not task.log_checked]
    return ["start", "report history weir tasks --history --json",
            "report status weir status --json", *logs, "enter checked"]


def plan_drain(ledger):
    return [*plan_checks(ledger), *(f"cap {shell} none" for shell in SHELLS), "weir stop --drain",
            "report history weir tasks --history --json", "enter drained"]


class Moment:
    """When to cut: at an event, or a little after it."""

    def __init__(self, rng, first):
        self.needs_work = first  # so that even the shortest run is not vacuous
        self.delay_seconds = rng.choice([0, rng.uniform(0, 0.03), rng.uniform(0, 0.3)])
        self.events_left = rng.randrange(40 if first else 0, 100)
        self.event = rng.choice(CUT_EVENTS)
        self.checked = False
        if not first and rng.random() < 0.15:
            self.event, self.delay_seconds = "starting", rng.uniform(0, 0.8)
        if first:
            self.event, self.delay_seconds = "began", 0

    def has_come(self, event, ledger):
        if event in ("idle", "error") or event == self.event == "starting":
            return True

        self.checked |= event == "checked"
        self.events_left -= self.checked
        if self.events_left >= 0 or (event != self.event and self.events_left > -40):
            return False
        return not self.needs_work or (len(ledger.running()) > 1 and ledger.waiting())


class Run:
    def __init__(self, machine, console):
        self.machine = machine
        self.console = console
        self.preamble = [". /steps.sh"]
        self.ledger = Ledger()

    def enter(self, line):
        print(line, file=self.console, flush=True)
        return self.ledger.enter(line)

    def boot(self, steps, moment=None, writes_per_second=0):
        script = "\n".join([*self.preamble, *steps, ""])
        with self.machine.boot(script, BOOT_SECONDS_MAX, writes_per_second) as guest:
            for line in guest.lines():
                event = self.enter(line)
                if event and moment and moment.has_come(event, self.ledger):
                    moment.event = event
                    time.sleep(moment.delay_seconds)
                    guest.cut_power()
                    moment = None
        self.ledger.expect(not moment, "ended before its cut", "the guest")

    def cut(self, seed, number):
        rng = random.Random(f"{seed} {number}")
        moment = Moment(rng, first=number == 1)

        # A slow disk leaves more time between a write and the end of its sync.
        writes_per_second = rng.choice([0, 0, 100])
        steps = plan_checks(self.ledger)
        for shell in SHELLS:
            steps += plan_shell(rng, self.ledger, number, shell)
        self.boot([*steps, "wait"], moment, writes_per_second)

        print(f"cut {number}, {moment.delay_seconds * 1000:.0f} ms after \"{moment.event}\": "
              f"{len(self.ledger.running())} running, {len(self.ledger.waiting())} waiting",
              flush=True)
        self.enter("@ cut")

    def drain(self):
        self.boot(plan_drain(self.ledger))
        for name in "drained", "running at a cut", "waiting at a cut":
            self.ledger.expect(self.ledger.counts[name], "vacuous", f"nothing was {name}")


def summarize(ledger):
    counts = ledger.counts
    statuses = collections.Counter(task.status or "unfinished" for task in ledger.acknowledged())
    violations = collections.Counter(violation for violation, _ in ledger.violations)

    def listed(counter):
        return ", ".join(f"{count} {name}" for name, count in counter.most_common()) or "none"

    print(f"{counts['cut']} cuts: {counts['cuts of running tasks']} hit "
          f"{counts['running at a cut']} running tasks ({counts['had to crash']} had to crash), "
          f"{counts['cuts of waiting tasks']} hit {counts['waiting at a cut']} waiting ones, "
          f"and {counts['starting'] - counts['started']} hit `weir start`")
    print(f"{counts['submitted']} tasks acknowledged, with ids up to {ledger.highest_id}: "
          f"{listed(statuses)}")
    print(f"checked: {counts['began']} runs, {counts['waited']} waits, {counts['log']} logs, "
          f"{counts['cancelled']} cancellations, {counts['capped']} caps")
    print(f"violations: {listed(violations)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--cuts", type=int, required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--preload", type=Path, help="a library for every process of the pool")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))

    files = {"steps.sh": HERE / "steps.sh", "task": HERE / "task.sh"}
    if options.preload:
        files["preload.so"] = options.preload

    console_path = options.build / "vm/power-cuts.log"
    print(f"seed {options.seed}; the console is kept in {console_path}", flush=True)
    with tempfile.TemporaryDirectory() as work, console_path.open("w") as console:
        run = Run(Machine(options.build, Path(work), files), console)
        for number in range(1, options.cuts + 1):
            # Not in the first boot, where a journal that is lost whole would prove less.
            if options.preload and number == min(2, options.cuts):
                run.preamble.append("mkdir -p /etc && echo /preload.so > /etc/ld.so.preload")
            run.cut(options.seed, number)
        run.drain()

    summarize(run.ledger)
    return 1 if run.ledger.violations else 0


if __name__ == "__main__":
    sys.exit(main())
