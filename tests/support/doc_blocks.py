"""Finds the fenced code blocks of a Markdown page."""

import re
from dataclasses import dataclass

FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")


@dataclass
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def commands(self):
        """Each on one line, without comments."""
        lines = (re.sub(r"(^|\s)#.*", "", line) for line in self.text.splitlines())
        return [line.strip() for line in re.split(r"(?<!\\)\n", "\n".join(lines)) if line.strip()]

    @property
    def transcript(self):
        """Each `$ command` of the block, with the lines of output that follow it."""
        entries = (entry.splitlines() for entry in re.split(r"(?m)^\$ ", self.text)[1:])
        return [(command, output) for command, *output in entries]


def blocks_of(page):
    return [
        Block(page.name, fence.string.count("\n", 0, fence.start()) + 1, *fence.groups())
        for fence in FENCE.finditer(page.read_text())
    ]
