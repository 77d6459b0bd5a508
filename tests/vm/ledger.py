"""What the guest asked, was told and ran, and the promises that are checked against it.

An entry is a line of the console, "@ EVENT ARGUMENTS", which goes to the method on_EVENT. The guest
has one CPU and one console, so the entries are in the order of the events. A request that was cut
off before its answer may have taken effect or not. A task has a name as well as an id, so that it
is known even if its id was never printed, or is given again.
"""
import base64
import collections
import dataclasses
import gzip
import hashlib
import json
import re

UNFINISHED = "queued", "running"
STATUSES = "done", "failed", "crashed", "cancelled", "dependency failed"
SMALL_ID_MAX = 1_000_000


@dataclasses.dataclass(eq=False)
class Task:
    name: str
    class_name: str
    priority: int
    retries: int
    preemptible: bool
    after: "Task | None"
    lines: int
    seconds: float
    failures: int

    id: int = 0
    id_floor: int = 0  # the highest id that had been printed when it was submitted
    acknowledged: bool = False
    runs: int = 0
    attempt: int = 0  # of its last run
    code: "int | None" = None  # of its last run, if that reached its end
    running: bool = False
    cancelling: bool = False
    cancelled: bool = False
    runs_left: float = float("inf")  # after a cancellation
    must_be: tuple = ()  # in every later history, because of a cut
    status: str = ""  # once Weir has given a final one
    log_checked: bool = False
    lost: bool = False

    def command(self):
        return f"/task {self.name} {self.lines} {self.seconds} {self.failures}"

    def log_digest(self):
        lines = [f"attempt {self.attempt} of {self.name}", *range(1, self.lines + 1)]
        return hashlib.md5("".join(f"{line}\n" for line in lines).encode()).hexdigest()


def unpack(report):
    return json.loads(gzip.decompress(base64.b64decode(report)))


class Ledger:
    def __init__(self):
        self.tasks = {}  # by name, those that are only planned too
        self.by_id = {}
        self.highest_id = 0
        self.caps = collections.defaultdict(lambda: {"none"})  # the values that each may have
        self.paused = set()  # classes whose cap has been 0 since before this boot
        self.unsettled = set()  # the tasks that had no status when a report was last asked for
        self.counts = collections.Counter()
        self.violations = {}  # the first account of each, by promise and subject

    def enter(self, line):
        """Returns the line's event, if it has one."""
        entry = re.search(r"@ (\w+) ?([^@]*)$", line)
        if not entry:
            return None
        event, arguments = entry.groups()
        self.counts[event] += 1
        getattr(self, f"on_{event}", lambda *_: None)(*arguments.split())
        return event

    def expect(self, holds, violation, subject, detail=""):
        if isinstance(subject, Task):
            subject = f"task {subject.id} ({subject.name})"
        if not holds and (violation, subject) not in self.violations:
            self.violations[violation, subject] = detail
            print(f"{violation}: {subject} {detail}", flush=True)

    def acknowledged(self):
        return [task for task in self.tasks.values() if task.acknowledged and not task.lost]

    def running(self):
        return [task for task in self.tasks.values() if task.running and not task.cancelling]

    def waiting(self):
        def doomed(task):
            ended_badly = task.cancelling or task.status not in ("", "done")
            return ended_badly or (task.after and doomed(task.after))

        return [task for task in self.acknowledged() if not task.runs and not doomed(task)]

    def identify(self, task, number):
        owner = self.by_id.setdefault(number, task)
        self.expect(owner is task, "id given twice", number, f"to {owner.name} and {task.name}")
        self.expect(task.id in (0, number), "id changed", task, f"to {number}")
        task.id = number

    def settle(self, task, status):
        self.expect(task.status in ("", status), "status changed", task,
                    f"from {task.status} to {status}")
        if task.status or status in UNFINISHED:
            return

        task.status = status
        spent = task.attempt > task.retries
        possible = {
            "done": task.code == 0,
            "failed": task.code == 1 and spent,
            "crashed": task.cancelling or not task.preemptible,
            "cancelled": task.cancelling,
            "dependency failed": task.after and task.after.status != "done" and not task.runs,
        }
        self.expect(possible.get(status), "impossible status", task, status)

    def on_error(self, *words):
        self.expect(False, "command failed", " ".join(words))

    def on_refused(self):
        self.expect(False, "journal refused", f"after cut {self.counts['cut']}")

    def on_submitting(self, name):
        self.tasks[name].id_floor = self.highest_id

    def on_submitted(self, name, number):
        task = self.tasks[name]
        task.acknowledged = True
        self.identify(task, int(number))
        self.expect(task.id_floor < task.id <= SMALL_ID_MAX, "id out of order", task,
                    f"after {task.id_floor}")
        self.highest_id = max(self.highest_id, task.id)

    def on_began(self, name, number, attempt):
        task = self.tasks[name]
        self.identify(task, int(number))
        task.runs += 1
        task.runs_left -= 1
        task.attempt, task.code, task.running = int(attempt), None, True

        self.expect(task.preemptible or task.runs <= 1 + task.retries, "ran too often", task)
        self.expect(task.runs_left >= 0, "ran after its cancellation", task)
        self.expect(not task.status, "ran after its final status", task, task.status)
        self.expect(task.class_name not in self.paused, "ran under a cap of 0", task)
        if task.after:
            self.expect(task.after.code == 0, "ran before its dependency", task)
            self.settle(task.after, "done")

    def on_ended(self, name, code):
        task = self.tasks[name]
        task.code, task.running = int(code), False

    def on_waited(self, name, *words):
        task, answer = self.tasks[name], " ".join(words)
        if answer.startswith("it depends on"):
            answer = "dependency failed"
        self.settle(task, next(filter(answer.startswith, STATUSES), answer))

    def on_cancelling(self, name):
        self.tasks[name].cancelling = True

    def on_cancelled(self, name):
        # An attempt may have begun, and not yet have said so.
        task = self.tasks[name]
        task.cancelled, task.runs_left = True, min(task.runs_left, 1)

    def on_capping(self, class_name, cap):
        self.caps[class_name].add(cap)
        self.paused.discard(class_name)

    def on_capped(self, class_name, cap):
        # There is no journal before the first submission.
        if self.highest_id:
            self.caps[class_name] = {cap}

    def on_log(self, name, digest, _):
        task = self.tasks[name]
        task.log_checked = True
        self.expect(digest == task.log_digest(), "log not whole", task)

    def on_asking(self):
        self.unsettled = {task for task in self.tasks.values() if not task.status}

    def on_status(self, report):
        caps = {row["name"]: row["cap"] for row in unpack(report)["classes"]}
        for class_name, possible in self.caps.items():
            cap = str(caps.get(class_name)).lower()
            self.expect(cap in possible, "cap lost", class_name, f"is {cap}, not {possible}")
            self.caps[class_name] = {cap}

    def on_history(self, report):
        rows = {int(row["id"]): row for row in unpack(report)}
        for task in self.acknowledged():
            task.lost = rows.get(task.id, {}).get("work") != task.command()
            self.expect(not task.lost, "task lost", task)

        for number, row in rows.items():
            self.check_row(self.tasks[row["work"].split()[1]], number, row)

    def check_row(self, task, number, row):
        state = row["state"]
        self.identify(task, number)
        self.expect(row["class"] == task.class_name, "class changed", task, row["class"])
        self.expect(row["priority"] in (None, task.priority), "priority changed", task)
        self.expect(not task.must_be or state in task.must_be, "wrong state after a cut", task,
                    f"is {state}, not {task.must_be}")
        self.expect(state != "crashed" or task.cancelling or row["attempt"] > task.retries,
                    "crashed with retries left", task)

        # It may have finished while the report was on its way.
        if state not in UNFINISHED or task not in self.unsettled:
            self.settle(task, state)

    def on_drained(self):
        for task in self.acknowledged():
            self.expect(task.status, "never finished", task)

    def on_cut(self):
        running, waiting = self.running(), self.waiting()
        self.counts.update({"running at a cut": len(running), "waiting at a cut": len(waiting),
                            "cuts of running tasks": bool(running),
                            "cuts of waiting tasks": bool(waiting)})
        for task in running:
            if not task.retries and not task.preemptible:
                task.must_be = ("crashed",)
                self.counts["had to crash"] += 1

        for task in self.tasks.values():
            task.running = False
            if task.cancelled:
                task.runs_left, task.must_be = 0, STATUSES
        self.paused = {class_name for class_name, caps in self.caps.items() if caps == {"0"}}
