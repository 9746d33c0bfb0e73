"""A GradDiff step's CPU time over that of its matrix products with the model's weights.

The model, rows and optimizer are those of `training_step`. The first steps are left out, since
they also pay for the pages of a growing heap. Attention's own products count as overhead.
"""

import os
import statistics

from torch.utils._python_dispatch import TorchDispatchMode

from tests.speed.setting import cpu_seconds, load, tofu_folder
from tests.support.training import method_on
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.interfaces import Episode
from trainables.modeling.devices import keep_freed_memory

WARM_UP, REPEATS = 3, 3


class ProductTimer(TorchDispatchMode):
    seconds = 0.0

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        seconds, result = cpu_seconds(lambda: operator(*arguments, **(keywords or {})))
        self.seconds += seconds * (operator.overloadpacket.__name__ in ("mm", "addmm"))
        return result


def product_seconds(work):
    with ProductTimer() as timer:
        work()
    return timer.seconds


def measure():
    """The timer slows a step, so timed steps and plain ones take turns."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    keep_freed_memory()  # As a rank does.
    model, (whole,) = load(), Tofu(data=tofu_folder()).episodes()
    train = {"engine": "deepspeed", "epochs": WARM_UP + 2 * REPEATS}
    with method_on(model, "grad_diff", lr=1e-5, **train) as method:
        # The same rows at every step, so that all steps have the same products.
        method.draw = lambda numbers: [numbers, numbers]
        method.begin(Episode(forget=whole.forget[:4], retain=whole.retain[:4]))
        for _ in range(WARM_UP):
            method.advance()
        pairs = [
            (cpu_seconds(method.advance)[0], product_seconds(method.advance))
            for _ in range(REPEATS)
        ]
    step, products = map(statistics.median, zip(*pairs, strict=True))
    return {"step": step, "products": products, "ratio": step / products}
