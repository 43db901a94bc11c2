"""As `sitecustomize`, it has a process print all the time, and never end a line."""

import os
import threading
import time


def chatter():
    while True:
        os.write(1, b"."), os.write(2, b".")
        time.sleep(0.01)


threading.Thread(target=chatter, daemon=True).start()
