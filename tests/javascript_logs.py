"""Runs JavaScript under the recorder, and gives the records as they were written."""

import json
import os
import subprocess
from pathlib import Path

from gpureport.capture import launching
from gpureport.capture.recording import Limits


def records_in(path):
    """Those of bytes get them as `data`."""
    records = []
    with Path(path).open("rb") as file:
        while line := file.readline():
            records.append(json.loads(line))
            if records[-1]["record"] == "bytes":
                records[-1]["data"] = file.read(records[-1]["bytes"])
    return records


class Log:
    def __init__(self, path):
        self.records = records_in(path)
        self.by_id = {each["id"]: each for each in self.records if "id" in each}

    def of(self, *kinds):
        return [each for each in self.records if each["record"] in kinds]

    def kernels(self):
        return [self.by_id[each["pipeline"]].get("label") for each in self.of("dispatch")]

    def calls(self, record):
        """Each as a path from the working folder and a line."""
        return [(os.path.relpath(call["file"]), call["line"]) for call in self.by_id[record["site"]]["calls"]]


def logs_of(action, **settings):
    """`action` gets the folder to record into."""
    with launching.recording_folder(Limits()) as folder:
        given = json.loads((folder / "settings.json").read_text())
        given["limits"] |= settings
        (folder / "settings.json").write_text(json.dumps(given))
        action(folder)
        return [Log(path) for path in sorted(folder.glob("*.recording"))]


def logs_of_command(*command, **settings):
    def run(folder):
        env = os.environ | launching.recording_variables(folder)
        ran = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
        assert ran.returncode == 0, ran.stdout + ran.stderr

    return logs_of(run, **settings)
