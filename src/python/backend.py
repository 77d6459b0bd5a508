"""pip's way into `make python`. It needs only Python's own library, and so no package index."""

import base64
import hashlib
import os
import pathlib
import re
import subprocess
import sys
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


def _list_files(build: pathlib.Path, extension: str, data: str) -> dict[str, pathlib.Path]:
    """By their names in the wheel. The command is laid out as `make install` would have it."""
    package = build / "python"
    files = {
        str(path.relative_to(package)): path
        for path in sorted(package.rglob("*"))
        if path.is_file()
        and path.suffix != ".pyc"
        and (not path.match("_core.*.so") or path.name == extension)
    }
    for path in build / "bin/weir", *build.glob("lib/libweir.so.*"), *build.glob("lib/weir/*"):
        files[f"{data}/data/{path.relative_to(build)}"] = path
    return files


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    make = ["make", "-s", f"-j{os.cpu_count()}", "all", "python", f"PYTHON={sys.executable}"]
    subprocess.run(make, cwd=ROOT, check=True)

    # One wheel serves every Python that has the GIL.
    abi, tag = "abi3", "cp311-abi3-"
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        abi = sysconfig.get_config_var("SOABI")
        tag = "cp{0}-cp{0}t-".format(sysconfig.get_config_var("py_version_nodot"))
    tag += re.sub(r"\W", "_", sysconfig.get_platform())

    [version] = re.findall(r'define WEIR_VERSION "(.*)"', (ROOT / "include/weir.h").read_text())
    name = f"weir-{version}-{tag}.whl"
    info = f"weir-{version}.dist-info"
    files = _list_files(ROOT / "build", f"_core.{abi}.so", f"weir-{version}.data")

    with zipfile.ZipFile(pathlib.Path(wheel_directory, name), "w") as wheel:
        record = [
            _add(wheel, to, path.read_bytes(), path.stat().st_mode) for to, path in files.items()
        ]
        record.append(_add(wheel, f"{info}/METADATA", METADATA.format(version=version).encode()))
        record.append(_add(wheel, f"{info}/WHEEL", WHEEL.format(tag=tag).encode()))
        _add(wheel, f"{info}/RECORD", "".join([*record, f"{info}/RECORD,,\n"]).encode())
    return name
