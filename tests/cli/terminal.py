"""The command in a real pseudo-terminal, and what a terminal emulator makes of its output."""

import os
import select
import shlex
import subprocess
import sys
import time

import pyte

# Opening a terminal makes it the controlling one of a new session, so that Ctrl-C and /dev/tty work.
_SHELL = "exec <{tty} >{tty} 2>{tty}; {before} {command} {after}"


class Terminal:
    def __init__(self, args, columns=80, rows=60, before="exec", after=""):
        import termios

        self._master, self._slave = os.openpty()
        termios.tcsetwinsize(self._slave, (rows, columns))
        self.modes_at_start = self.modes
        self.raw = b""
        self._screen = pyte.Screen(columns, rows)
        self._screen.write_process_input = self.type  # The line editor asks where the cursor is.
        self._stream = pyte.ByteStream(self._screen)
        command = shlex.join([sys.executable, "-m", "treadle", *args])
        line = _SHELL.format(tty=os.ttyname(self._slave), before=before, command=command, after=after)
        self._process = subprocess.Popen(["sh", "-c", line], start_new_session=True)

    @property
    def lines(self):
        return [line.rstrip() for line in self._screen.display if line.strip()]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def echoes(self):
        import termios

        return bool(termios.tcgetattr(self._slave)[3] & termios.ECHO)

    @property
    def modes(self):
        import termios

        return termios.tcgetattr(self._slave)

    def signal(self, number):
        self._process.send_signal(number)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def say(self, message):
        self.wait_for_prompt()
        self.type(message + "\r")
        self._wait(lambda: f"> {message}".strip() in self.lines)

    def wait_for(self, text, times=1):
        self._wait(lambda: self.text.count(text) >= times)

    def wait_for_prompt(self):
        self._wait(lambda: self._screen.display[self._screen.cursor.y].strip() == ">")

    def finish(self):
        self._wait(lambda: self._process.poll() is not None)
        while self._read():
            pass
        return self._process.returncode

    def close(self):
        self._process.kill()
        self._process.wait()
        os.close(self._master)
        os.close(self._slave)

    def _wait(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, f"Still waiting, with this on the screen:\n{self.text}"
            self._read()

    def _read(self):
        data = os.read(self._master, 65536) if select.select([self._master], [], [], 0.05)[0] else b""
        self.raw += data
        self._stream.feed(data)
        return data
