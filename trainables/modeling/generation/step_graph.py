"""A decoding step as a CUDA graph, which launches all its kernels without Python."""

import logging
from collections.abc import Callable
from functools import cache
from weakref import WeakSet

import torch
from torch import Tensor, nn

from trainables.modeling.torch_compat import host_operations

_log = logging.getLogger(__name__)

Step = Callable[[], Tensor]

# A plain step also runs the model's hooks, such as the one that writes a trial's heartbeat.
_CHECK_EVERY = 256

_refused: WeakSet[nn.Module] = WeakSet()


class GraphedStep:
    """Gives what `step` gives, from a graph once that has been seen to give the same.

    `step` runs `module` on tensors that are changed in place between calls, and running it twice
    must do no more than running it once. The first call captures it. The second replays the graph
    on the new inputs and compares the result with the plain step's, bit for bit, which shows any
    Python value that the capture froze. Later calls only replay, but for an occasional check.
    A module that fails any of this runs plainly from then on.

    A graph points at the memory of the weights and the cache, so keep this object only while none
    of them can be replaced. A result is valid until the next call.
    """

    def __init__(self, step: Step, module: nn.Module, device: torch.device) -> None:
        self._step, self._module, self._device = step, module, device
        self._replay: Step | None = None
        self._replays = 0

    def __call__(self) -> Tensor:
        if graphs_refused(self._module):
            return self._step()
        if self._replay is None:
            return self._capture()
        replayed = self._replay()
        self._replays += 1
        if self._replays % _CHECK_EVERY != 1:
            return replayed
        # The plain step goes last, so that the cache keeps what it writes.
        plain = self._step()
        if not torch.allclose(replayed, plain, rtol=0, atol=0, equal_nan=True):
            self._refuse("the graph gave another result than the plain step")
        return plain

    def _capture(self) -> Tensor:
        # A capture that fails halfway is hard for CUDA to recover from, so look first.
        if found := host_operations(self._step, self._device):
            self._refuse(f"its step needs the host for {', '.join(sorted(found))}")
        else:
            try:
                self._replay = capture(self._step, self._device)
            except RuntimeError as error:
                self._refuse(f"the capture failed: {error}")
        return self._step()

    def _refuse(self, reason: str) -> None:
        name = type(self._module).__name__
        _log.warning("%s decodes without CUDA graphs, and so more slowly: %s", name, reason)
        _refused.add(self._module)
        self._replay = None


def graphs_refused(module: nn.Module) -> bool:
    """Whether a graph of this module's step has been tried and given up."""
    return module in _refused


def capture(step: Step, device: torch.device) -> Step:
    """Record `step`'s kernels. Each call of the result runs them again, into the same tensor."""
    graph, stream = torch.cuda.CUDAGraph(), _capture_stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    try:
        # `torch.cuda.graph` enters the stream too, but does not leave it if the capture fails.
        with torch.cuda.stream(stream):
            step()  # cuBLAS sets up a workspace for each stream, which it must not do in a graph.
            # Other threads, such as NCCL's watchdog, may go on calling CUDA.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                result = step()
    finally:
        torch.cuda.current_stream(device).wait_stream(stream)

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
