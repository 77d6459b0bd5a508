"""usage: reboots.py BUILD

Under real systemd, a lingering user enables the installed unit. The queue must come back by itself
after a reboot, and after a power cut.
"""
import signal
import sys
import tempfile
from pathlib import Path

from machine import HERE, Machine, copy_libraries

BOOT_SECONDS_MAX = 300
BOOTS = {
    "the unit starts a pool": "enable_unit; fill_queue; echo @ passed; systemctl reboot",
    "its queue is back after a reboot": "check_queue; fill_queue; echo @ passed; echo @ cut",
    "and after a power cut": "check_queue; echo @ passed; systemctl poweroff",
}


def passes(machine, steps, console):
    passed = False
    with machine.boot((HERE / "reboots.sh").read_text() + steps, BOOT_SECONDS_MAX) as guest:
        for line in guest.lines():
            print(line, file=console, flush=True)
            passed |= "@ passed" in line
            if "@ cut" in line:
                guest.cut_power()
    return passed


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    build = Path(sys.argv[1])
    debian, console_path = build / "vm/debian", build / "vm/reboots.log"
    copy_libraries(debian / "usr/local", debian)

    with tempfile.TemporaryDirectory() as work, console_path.open("w") as console:
        machine = Machine(build, Path(work), {}, disk=debian)
        for title, steps in BOOTS.items():
            print(title, flush=True)
            if not passes(machine, steps, console):
                sys.exit(f"failed; the console is kept in {console_path}")
    print("1 passed, 0 failed")


if __name__ == "__main__":
    main()
