"""The launcher on a real pseudo-terminal."""

import codecs
import fcntl
import os
import select
import termios

import pyte

from support.launcher import PATIENCE


class TerminalJob:
    """`screen` is all that was written to the terminal, and `rows` what a person then sees."""

    def __init__(self, launcher, *arguments, size=(24, 80), **options):
        self.keyboard, line = os.openpty()
        termios.tcsetwinsize(line, size)
        self._display = pyte.Screen(lines=size[0], columns=size[1])
        self._emulator = pyte.ByteStream(self._display)
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self.screen = ""
        self._seen = 0
        self.process = launcher.start(
            *arguments,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **({"stdin": line, "stdout": line, "stderr": line} | options),
        ).process
        os.close(line)

    def _read(self):
        assert select.select([self.keyboard], [], [], PATIENCE)[0], self.screen[-4000:]
        try:
            chunk = os.read(self.keyboard, 65536)
        except OSError:
            return False
        self.screen += self._decoder.decode(chunk)
        self._emulator.feed(chunk)
        return True

    @property
    def rows(self):
        return "\n".join(row.rstrip() for row in self._display.display).strip("\n").splitlines()

    def colour_of(self, text):
        """Of the first letter of `text`, where it first stands."""
        for number, row in enumerate(self._display.display):
            if text in row:
                return self._display.buffer[number][row.index(text)].fg
        raise AssertionError(f"no {text!r} in {self.rows}")

    def wait_until(self, is_seen):
        """Reads until `is_seen(rows)`."""
        while not is_seen(self.rows):
            assert self._read(), self.rows

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def hang_up(self):
        os.close(self.keyboard)
        return self.process.wait(PATIENCE)

    def wait_for(self, text):
        """Reads until `text` appears, after all that has been waited for before."""
        while text not in self.screen[self._seen :]:
            assert self._read(), f"no {text!r} in {self.screen!r}"
        self._seen = self.screen.index(text, self._seen) + len(text)

    def answer(self, question, keys):
        self.wait_for(question)
        self.type(keys)

    def finish(self):
        while self._read():
            pass
        self.echoes = bool(termios.tcgetattr(self.keyboard)[3] & termios.ECHO)
        os.close(self.keyboard)
        return self.process.wait(PATIENCE)
