"""pip's way into `make python`. It needs only Python's own library, and so no package index."""

import base64
import hashlib
import os
import pathlib
import re
import subprocess
import sysconfig
import zipfile

ROOT = pathlib.Path(__file__).resolve().parents[2]

METADATA = """\
Metadata-Version: 2.1
Name: weir
Version: {version}
Summary: A concurrent.futures executor on Weir, a task scheduler for Linux
Requires-Python: >=3.11
Requires-Dist: cloudpickle>=2
"""
WHEEL = "Wheel-Version: 1.0\nGenerator: weir\nRoot-Is-Purelib: false\nTag: {tag}\n"


def _add(wheel: zipfile.ZipFile, name: str, data: bytes, mode: int = 0o100644) -> str:
    """Returns the file's line in the wheel's record."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = mode << 16
    wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    include = f"PYTHON_INCLUDE={sysconfig.get_path('include')}"
    subprocess.run(["make", "-s", f"-j{os.cpu_count()}", "python", include], cwd=ROOT, check=True)

    [version] = re.findall(r'define WEIR_VERSION "(.*)"', (ROOT / "include/weir.h").read_text())
    tag = "cp311-abi3-" + re.sub(r"\W", "_", sysconfig.get_platform())
    name = f"weir-{version}-{tag}.whl"
    info = f"weir-{version}.dist-info"
    built = ROOT / "build/python"

    with zipfile.ZipFile(pathlib.Path(wheel_directory, name), "w") as wheel:
        record = [
            _add(wheel, str(path.relative_to(built)), path.read_bytes(), path.stat().st_mode)
            for path in sorted(built.rglob("*"))
            if path.is_file() and path.suffix != ".pyc"
        ]
        record.append(_add(wheel, f"{info}/METADATA", METADATA.format(version=version).encode()))
        record.append(_add(wheel, f"{info}/WHEEL", WHEEL.format(tag=tag).encode()))
        _add(wheel, f"{info}/RECORD", "".join([*record, f"{info}/RECORD,,\n"]).encode())
    return name
