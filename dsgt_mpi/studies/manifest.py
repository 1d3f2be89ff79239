"""The file that says which job a checkpoint is of, how far it got, and which files hold its state."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec

from dsgt_mpi.core.errors import InputError, require
from dsgt_mpi.studies import format_1

FORMAT = 2
MANIFEST = "checkpoint.json"
DERIVED = ("graph", "problem", "version of the algorithm", "step rule", "version of an estimator", "link model")
"""Digests. Other settings change them too, as a seed does a random graph, so they are blamed last."""


class Manifest(msgspec.Struct):
    format: int
    settings: dict[str, Any]
    save: int = 0
    """Counts the saves. 0 marks a job that has started and saved nothing, which any other job may replace."""
    finished: int = 0
    """Replications whose outcomes are all in the ledger."""
    iterations: int = 0
    """Of the wave that follows them."""
    digests: list[str] = []
    """Of each rank's file."""
    seal: str = ""

    def sealed(self) -> "Manifest":
        content = msgspec.json.encode(msgspec.structs.replace(self, seal=""))
        return msgspec.structs.replace(self, seal=hashlib.sha256(content).hexdigest())


def damaged(folder: Path, cause: str) -> InputError:
    return InputError(f"the checkpoint in {folder} is damaged ({cause}); restore a copy, or choose another folder")


def saved_settings(folder: Any) -> dict[str, Any]:
    """Those of the save in this folder, unchecked; empty if there is none that can be read."""
    try:
        manifest = msgspec.json.decode(Path(folder, MANIFEST).read_bytes(), type=Manifest)
    except (OSError, TypeError, ValueError, RecursionError):  # `read_manifest` will say what is wrong
        return {}
    return manifest.settings if manifest.save else {}


def read_manifest(folder: Path, settings: dict[str, Any]) -> Manifest:
    """The folder's manifest, if it is whole and of these settings; a new one if nothing is saved."""
    path = folder / MANIFEST
    if not path.exists():
        if any(folder.glob("save-*-rank-*.npz")):
            raise damaged(folder, f"{MANIFEST} is missing")
        return Manifest(FORMAT, settings)
    try:
        content = msgspec.json.decode(path.read_bytes(), type=dict)
        version = content.get("format", FORMAT)
        require(version in (1, FORMAT), f"the checkpoint in {folder} has format {version}; upgrade dsgt-mpi to read it")
        manifest = msgspec.convert(content, Manifest)
    except (OSError, msgspec.MsgspecError, RecursionError) as error:
        raise damaged(folder, f"{MANIFEST}: {error}") from None
    if manifest != manifest.sealed():
        raise damaged(folder, f"{MANIFEST} has been changed")
    if not manifest.save:
        return Manifest(FORMAT, settings)
    if manifest.format == 1:
        manifest.settings = format_1.settings(manifest.settings)
    for key in sorted(manifest.settings | settings, key=DERIVED.__contains__):
        then, now = manifest.settings.get(key), settings.get(key)
        detail = f"another {key}" if key in DERIVED else f"{key} {then}, not {now}"
        require(
            then == now,
            f"the checkpoint in {folder} is of other settings: it has {detail}; "
            "repeat its command, or choose another folder",
        )
    return manifest
