"""Time and memory, ours and the plain code's, at the precision that a sweep has on this device."""

import math
import statistics
from dataclasses import dataclass

import torch

from search_spaces.planning.gpu_time.trial import scoring_work, step_work
from search_spaces.planning.memory import memory_bytes
from search_spaces.planning.parameters import block_index, shapes_of
from tests.gpu.meter import peak_memory, peak_rate, timed
from tests.gpu.setting import SIZES
from tests.speed import plain
from tests.support.training import method_on
from trainables.data.sampling import epoch_batches, paired_rows
from trainables.modeling.precision import scoring_weights
from trainables.modeling.scoring.predictor import ModelPredictor

_STEPS, _EPOCHS = 4, 4


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    ours: float
    plain: float
    planned: float | None = None
    """What `sweep plan` estimates."""
    higher_is_better: bool = False

    @property
    def gain(self):
        """How many times better than the plain code."""
        return self.ours / self.plain if self.higher_is_better else self.plain / self.ours


def measure_speed(setting):
    """Each side is alone on the device while it runs."""
    (step, training_peak, flops), (plain_step, plain_training_peak) = (
        side(setting) for side in (_our_training, _plain_training)
    )
    yield Figure("GradDiff step", "s", step, plain_step, _planned_seconds(setting, step_work))
    rate, source = peak_rate(setting.device)
    shares = (100 * flops / seconds / rate for seconds in (step, plain_step))
    unit = f"% of {rate / 1e12:.3g} TFLOP/s ({source})"
    yield Figure("model FLOP utilisation", unit, *shares, higher_is_better=True)

    ours, baseline = _our_evaluation(setting), _plain_evaluation(setting)
    planned = _planned_seconds(setting, scoring_work)
    yield Figure("TOFU evaluation", "s", ours.seconds, baseline.seconds, planned)
    yield Figure("  scoring alone", "s", ours.scoring_seconds, baseline.scoring_seconds)
    rates = (side.tokens / side.decoding_seconds for side in (ours, baseline))
    yield Figure("  decoding alone", "tokens/s", *rates, higher_is_better=True)
    peaks = max(training_peak, ours.peak), max(plain_training_peak, baseline.peak)
    yield Figure("peak memory", "GiB", *(n / 2**30 for n in (*peaks, memory_bytes(setting.cell))))


def _planned_seconds(setting, work):
    """It is counted for an H100 and all of TOFU's rows, so it says nothing about a smaller size."""
    seconds = work(setting.cell).seconds
    return seconds if setting.size == SIZES["full"] else None


def _our_method(setting, model):
    train = setting.cell.settings.train.model_dump(exclude_unset=True)
    return method_on(model, "grad_diff", "adamw", 1e-5, **train)


def _our_training(setting):
    """The median epoch's seconds a step, leaving out the first; the peak; and a step's FLOPs."""
    with peak_memory(setting.device) as peak:
        model = setting.load(setting.on_gpu)
        with _our_method(setting, model) as method:
            method.begin(setting.episode(_STEPS))
            seconds = [timed(setting.device, method.advance)[0] for _ in range(_EPOCHS)]
        steps = [step for epoch in range(1, _EPOCHS) for step in _steps(setting, model.chat, epoch)]
        flops = statistics.mean(_step_flops(setting, forget + retain) for forget, retain in steps)
        return statistics.median(seconds[1:]) / _STEPS, peak(), flops


def _plain_training(setting):
    def run_epoch():
        for sides in steps:
            with torch.autocast(setting.device.type, torch.bfloat16, setting.on_gpu):
                loss = plain.loss("grad_diff", model.module, None, *sides)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.module.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    with peak_memory(setting.device) as peak:
        model, seconds = setting.load(False), []
        # Fused on a GPU, as transformers' Trainer has it.
        optimizer = torch.optim.AdamW(model.module.parameters(), 1e-5, fused=setting.on_gpu)
        for epoch in range(_EPOCHS):
            steps = _steps(setting, model.chat, epoch)
            seconds.append(timed(setting.device, run_epoch)[0])
        return statistics.median(seconds[1:]) / _STEPS, peak()


def _steps(setting, chat, epoch):
    """The forget and retain rows of each step, as our method draws them."""
    episode, batch, steps = setting.episode(_STEPS), setting.size.batch, []
    assert len(episode.forget) == _STEPS * batch
    for step, rows in enumerate(epoch_batches(_STEPS * batch, batch, 0, epoch), epoch * _STEPS):
        forget = [episode.forget[i] for i in rows]
        retain = [episode.retain[i] for i in paired_rows(len(episode.retain), batch, 0, step)]
        steps.append([list(map(chat.encode, side)) for side in (forget, retain)])
    return steps


def _step_flops(setting, rows):
    """Only what is needed: a shared prefix once, no padding, and the head only at labels."""
    config, shapes = setting.config, shapes_of(setting.cell)
    in_blocks = sum(math.prod(s) for name, s in shapes.items() if block_index(name) is not None)
    prefixes = {row.ids[:end] for row in rows for end in range(1, len(row.ids))}
    attention = 2 * config.num_hidden_layers * config.hidden_size * sum(map(len, prefixes))
    head = config.vocab_size * config.hidden_size * sum(len(row.labels) for row in rows)
    # Two FLOPs for each multiply-add, and twice as many again in the backward pass.
    return 6 * (in_blocks * len(prefixes) + attention + head)


class _TimedEvaluation:
    """One whole evaluation, with its ROUGE and its aggregates. It stands in as the predictor."""

    def __init__(self, setting, predictor, peak):
        self._device, self._predictor, benchmark = setting.device, predictor, setting.benchmark
        self.scoring_seconds = self.decoding_seconds = self.tokens = 0

        def evaluate():
            examples = benchmark.score(self, 0)
            return benchmark.aggregate(examples, examples)

        self.seconds, self.peak = timed(self._device, evaluate)[0], peak()

    def score(self, *arguments):
        seconds, scores = timed(self._device, lambda: self._predictor.score(*arguments))
        self.scoring_seconds += seconds
        return scores

    def generate(self, *arguments):
        seconds, texts = timed(self._device, lambda: self._predictor.generate(*arguments))
        self.decoding_seconds += seconds
        self.tokens += sum(len(text.split()) for text in texts)
        return texts


def _our_evaluation(setting):
    """As in a trial: beside the optimizer's state, and after an earlier evaluation."""
    with peak_memory(setting.device) as peak:
        model = setting.load(setting.on_gpu)
        with _our_method(setting, model) as method:
            method.begin(setting.episode())
            for _ in range(2):
                method.advance()
                with scoring_weights(model):
                    evaluation = _TimedEvaluation(setting, ModelPredictor(model), peak)
    del evaluation._predictor
    return evaluation


def _plain_evaluation(setting):
    """On a GPU the model is wholly in bfloat16. Its rows are tokenised beforehand, as ours are."""
    with peak_memory(setting.device) as peak:
        model, benchmark = setting.load(False), setting.benchmark
        module = model.module.bfloat16() if setting.on_gpu else model.module
        predictor, questions = plain.PlainPredictor(module, model.chat), benchmark.test_questions()
        list(map(model.chat.encode, benchmark.test_examples()))
        predictor.generate([question for question, _ in questions], 2)
        return _TimedEvaluation(setting, predictor, peak)
