"""The tilekit command, and its case files."""

import json
import subprocess
from pathlib import Path
from typing import Any


class Tilekit:
    """One process that runs each case as it is sent."""

    def __init__(self, binary: str) -> None:
        command = [binary, "run", "-", "--device", "cuda", "--json"]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def run(self, line: str, check: bool) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        print(line, "" if check else "--check none", file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        result: dict[str, Any] = json.loads(reply) if reply else {"ok": False}
        if not result["ok"]:
            raise SystemExit(f"tilekit failed on: {line}")
        return result


def cases(path: Path) -> list[str]:
    lines = (line.split("#")[0].strip() for line in path.read_text("utf-8-sig").splitlines())
    return [line for line in lines if line]
