"""Lets pip install a model exported by tensorarray: a build backend, as PEP 517 defines one.

Nothing needs building, so it downloads no tool, and leaves no file in the model's folder.
"""

from __future__ import annotations

import base64
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):  # noqa: UP036
    import tomllib
else:
    import tomli as tomllib

_FOLDER = Path(__file__).parent


def _read() -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    settings = tomllib.loads((_FOLDER / "pyproject.toml").read_text("utf-8"))
    manifest = json.loads((_FOLDER / "model.json").read_bytes())
    return manifest, settings["project"], settings["tool"]["tensorarray"]["platforms"]


def _stem(project: dict[str, Any]) -> str:
    words = project["name"].lower().replace("-", "_").replace(".", "_").split("_")
    return f"{'_'.join(filter(None, words))}-{project['version']}"


def _metadata(project: dict[str, Any]) -> str:
    lines = ["Metadata-Version: 2.2", f"Name: {project['name']}", f"Version: {project['version']}"]
    lines += [f"Summary: {project['description']}"]
    lines += [f"Requires-Python: {project['requires-python']}"]
    lines += [f"Requires-Dist: {other}" for other in project["dependencies"]]
    return "\n".join(lines) + "\n"


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """The wheel has the shared library, and nothing that only C uses."""
    manifest, project, platforms = _read()
    info, name = f"{_stem(project)}.dist-info", f"{_stem(project)}-py3-none-{'.'.join(platforms)}"
    tags = "".join(f"Tag: py3-none-{platform}\n" for platform in platforms)
    about = f"Wheel-Version: 1.0\nGenerator: tensorarray\nRoot-Is-Purelib: false\n{tags}"
    shared = [file for file in manifest["files"] if file.endswith((".so", ".dll", ".dylib"))]
    members = {
        f"{manifest['name']}/{file}": (_FOLDER / file).read_bytes()
        for file in ("__init__.py", "model.json", *shared)
    }
    members |= {f"{info}/METADATA": _metadata(project).encode(), f"{info}/WHEEL": about.encode()}
    record = ""
    for path, data in members.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{path},sha256={digest},{len(data)}\n"
    members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(Path(wheel_directory, f"{name}.whl"), "w") as wheel:
        for path, data in members.items():
            member = zipfile.ZipInfo(path)  # It has no date, so equal folders give equal wheels.
            member.external_attr = 0o100644 << 16
            wheel.writestr(member, data, zipfile.ZIP_DEFLATED, 1)
    return f"{name}.whl"


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    manifest, project, _ = _read()
    stem, metadata = _stem(project), _metadata(project).encode()
    with tarfile.open(Path(sdist_directory, f"{stem}.tar.gz"), "w:gz") as archive:
        for file in ("model.json", *manifest["files"]):
            archive.add(_FOLDER / file, f"{stem}/{file}")
        member = tarfile.TarInfo(f"{stem}/PKG-INFO")
        member.size = len(metadata)
        archive.addfile(member, io.BytesIO(metadata))
    return f"{stem}.tar.gz"
