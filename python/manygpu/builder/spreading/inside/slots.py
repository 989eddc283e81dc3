"""Many more sources are in work than this machine has memory for, so its compilers take turns.

A score of programs start this for each source, so it imports only what Python has built in.
"""

import fcntl
import os
import time

FOLDER = "MANYGPU_STEPS"  # the variable that names the folder of the stand-ins and of these files
SLOTS, QUEUE = "slots", "queue"


def take() -> int:
    """The slot is free again when its descriptor is closed."""
    folder = os.environ[FOLDER]
    queue = os.open(f"{folder}/{QUEUE}", os.O_RDONLY)
    fcntl.flock(queue, fcntl.LOCK_EX)
    while True:
        with os.scandir(f"{folder}/{SLOTS}") as files:
            for file in files:
                slot = os.open(file, os.O_RDONLY)
                try:
                    fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    os.close(slot)
                else:
                    os.close(queue)
                    return slot
        time.sleep(0.01)


def main(*argv: str) -> None:
    """Become this command, once it has a slot."""
    os.set_inheritable(take(), True)
    os.execvp(argv[0], argv)
