"""Runs a program under the recorders, and reads what they wrote with no help from gpureport's own reader."""

import json
from pathlib import Path

from gpureport.capture import launching
from gpureport.capture.recording import Limits


class Records(list):
    def of(self, kind):
        return [each for each in self if each["record"] == kind]

    def kinds(self, *wanted):
        return [each["record"] for each in self if each["record"] in wanted]

    def named(self, id_):
        (found,) = (each for each in self if each.get("id") == id_ and each["record"] != "destroy")
        return found

    def data(self, record, field="data"):
        return self.named(record[field])["raw"]


def _read(path: Path) -> Records:
    records = Records()
    with path.open("rb") as file:
        while line := file.readline():
            records.append(record := json.loads(line))
            if record["record"] == "bytes":
                record["raw"] = file.read(record["bytes"])
    assert records[0] == {"record": "start", "format": 2}
    return records


def record(*command, **limits):
    """The exit code and each recording."""
    with launching.recording_folder(Limits()) as folder:
        settings = json.loads((folder / "settings.json").read_text())
        settings["limits"].update(limits)
        (folder / "settings.json").write_text(json.dumps(settings))
        code = launching.run_program(command, launching.recording_variables(folder))
        return code, [_read(path) for path in sorted(folder.glob("*.recording"))]
