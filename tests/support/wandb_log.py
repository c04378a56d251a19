"""Reading an offline wandb run back, from the transaction log that `wandb sync` would upload."""

import json
import struct
from dataclasses import dataclass, field
from pathlib import Path

HEADER, BLOCK, CHUNK_HEADER = 7, 32768, 7
WHOLE, LAST = 1, 4


@dataclass
class Run:
    folder: Path
    config: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    job: str = ""
    group: str = ""
    exit_code: int | None = None
    kinds: set = field(default_factory=set)

    def values(self, key):
        """Everything logged under `key`, in order."""
        return [row[key] for row in self.history if key in row]

    def file(self, logged):
        """The file of a logged picture or table."""
        return self.folder / "files" / logged["path"]

    def table(self, key):
        """The last table logged under `key`, as its `columns` and `data`."""
        return json.loads(self.file(self.values(key)[-1]).read_text(encoding="utf-8"))


def read_runs(out):
    """The runs under `out`, oldest first."""
    logs = sorted(Path(out).rglob("offline-run-*/*.wandb"), key=lambda path: path.stat().st_mtime_ns)
    return [_read(log) for log in logs]


def read_run(out):
    """The only run under `out`."""
    (run,) = read_runs(out)
    return run


def _read(log):
    from wandb.proto.wandb_internal_pb2 import Record

    run = Run(log.parent)
    for record in map(Record.FromString, _records(log.read_bytes())):
        kind = record.WhichOneof("record_type")
        run.kinds.add(kind)
        if kind == "run":
            run.job, run.group = record.run.job_type, record.run.run_group
            run.config |= _nested(record.run.config.update)
        elif kind == "config":
            run.config |= _nested(record.config.update)
        elif kind == "history":
            run.history.append(_nested(record.history.item))
        elif kind == "summary":
            run.summary |= _nested(record.summary.update)
        elif kind == "exit":
            run.exit_code = record.exit.exit_code
    return run


def _records(data):
    """LevelDB's log format: a record is cut into chunks, none of which crosses the edge of a block."""
    position, record = HEADER, b""
    while position + CHUNK_HEADER <= len(data):
        if (left := BLOCK - position % BLOCK) < CHUNK_HEADER:
            position += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, position)
        position += CHUNK_HEADER + length
        record += data[position - length : position]
        if kind in (WHOLE, LAST):
            yield record
            record = b""


def _nested(items):
    result = {}
    for item in items:
        *parents, key = item.nested_key or [item.key]
        node = result
        for parent in parents:
            node = node.setdefault(parent, {})
        node[key] = json.loads(item.value_json)
    return result
