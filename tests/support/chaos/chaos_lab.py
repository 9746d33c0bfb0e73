"""The chaos sweep's plug-ins: GradDiff and NPO, with a tripwire in their checkpoints."""

import os
import signal
import time
from collections import OrderedDict
from pathlib import Path

from trainables.method import State
from trainables.methods.losses.grad_diff import grad_diff
from trainables.methods.losses.npo import npo
from trainables.unlearning.descent import Descent


class Tripwire:
    """If the file ~/tripwire exists, the rank that is writing this takes it and is killed."""

    def __reduce__(self):
        try:
            (Path.home() / "tripwire").unlink()
        except FileNotFoundError:
            return OrderedDict, ()
        os.kill(os.getpid(), signal.SIGKILL)


class Fragile(Descent):
    def __init__(self, context):
        super().__init__(context, lambda forget, retain: grad_diff(forget, retain, alpha=1.0))

    def advance(self):
        time.sleep(2 * (Path.home() / "paced").exists())
        return super().advance()

    def state(self):
        state = super().state()
        return State(state.weights, state.rank_state | {"tripwire": Tripwire()})


class FragileNpo(Fragile):
    def __init__(self, context):
        Descent.__init__(self, context, lambda forget, retain: npo(forget, retain))
