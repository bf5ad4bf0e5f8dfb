"""What the tests of `submit` and `sweep` under Slurm share. `user` is a Lab."""

from support.launcher import wait_until

# Takes a moment to save its work when it is told to stop.
SAVER = """
import os, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
open(f"{sys.argv[1]}/ready_{sys.argv[2]}", "w").close()
signal.sigwait([signal.SIGTERM])
time.sleep(float(sys.argv[3]))
open(f"{sys.argv[1]}/saved_{sys.argv[2]}", "w").close()
"""


def saver(user, name, seconds=1):
    return ["--", "python3", "-c", SAVER, user.board, name, seconds]


def marks(user, kind):
    return sorted(file.name.partition("_")[2] for file in user.board.glob(f"{kind}_*"))


def await_slurm(site):
    wait_until(lambda: not site.ask("squeue", "--noheader").strip())
