from pathlib import Path

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from sweep_service.run.admission.admit import Admission
from sweep_service.run.request import SweepRequest
from tests.support import faulty_lab
from tests.support.architectures import ARCHITECTURES
from tests.support.sweeps import small_sweep
from trainables.runtime.dry_run import check
from trainables.runtime.dry_run.small_model import narrow_module
from trainables.store.folder import RunFolder

pytestmark = pytest.mark.slow
LAB = faulty_lab.__name__
SWEEP_FILE = "{model: {base: tiny-random}, train: {engine: torch}}"


@pytest.fixture
def admit(tmp_path):
    """The warnings with which a sweep on a base model starts."""

    def admit(*overrides, has_gpu=False):
        (tmp_path / "sweep.yaml").write_text(SWEEP_FILE)
        has_own = any(override.startswith("benchmark=") for override in overrides)
        sweep = (
            load_sweep(str(tmp_path / "sweep.yaml"), overrides)
            if has_own
            else small_sweep(*overrides)
        )
        request = SweepRequest(sweep, RunFolder(str(tmp_path / "out")))
        with Admission(request).take_folder(has_gpu, {}, dry_run=True) as (_, warnings):
            return [warning for warning in warnings if "dry run" in warning]

    return admit


def place_of(name):
    lines = Path(faulty_lab.__file__).read_text().splitlines()
    (number,) = (i for i, line in enumerate(lines, 1) if line.endswith(f"  # {name}"))
    return f'File "{faulty_lab.__file__}", line {number}\n'


@pytest.mark.parametrize(
    ("setting", "name", "message"),
    [
        ("cells.method=[{}]", "misspelt", "'forgte' is not defined; did you mean 'forget'"),
        ("cells.method=[{}]", "no_member", "'logprob'; did you mean 'logprobs'"),
        ("cells.method=[{}]", "wrong_shape", "The size of tensor a"),
        ("cells.method=[{}]", "not_reduced", "tensors of one number each"),
        ("cells.method=[{}]", "quoting", "the secret is 4711"),
        ("cells.method=[{}]", "NoState", "no attribute 'weights'"),
        ("cells.optimizer=[{}]", "SecondStep", "unexpected keyword argument 'to_none'"),
        ("benchmark={{name: {}}}", "NoMetric", "name 'mean'"),
        ("downstream=[{}]", "NoScores", "no attribute 'corect'"),
    ],
)
def test_a_wrong_plug_in_is_refused_at_its_line(admit, tmp_path, setting, name, message):
    with pytest.raises(BadInput, match=message) as refusal:
        admit(setting.format(f"'{LAB}:{name}'"))
    assert place_of(name) in str(refusal.value)
    assert not (tmp_path / "out/manifest.json").exists()


def test_a_message_that_may_quote_private_rows_is_withheld(admit):
    with pytest.raises(BadInput, match=r"ValueError: \(withheld") as refusal:
        admit(f"cells.method=['{LAB}:quoting']", f"benchmark={{name: '{LAB}:Lessons'}}")
    assert "the secret" not in str(refusal.value) and place_of("quoting") in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "warnings"),
    [
        ("real_width", 0),
        ("needs_knowledge", 1),
        ("likeliest", 1),
        ("hinge", 1),
        ("Adaptive", 1),
        ("dying", 0),
    ],
)
def test_the_stand_in_gets_no_right_plug_in_refused(admit, name, warnings):
    assert len(admit(f"cells.method=['{LAB}:{name}']")) == warnings


def test_an_argument_that_only_the_search_gives_gets_no_plug_in_refused(admit):
    method = f"cells.method=[{{name: '{LAB}:searched', weight: null}}]"
    with pytest.raises(BadInput, match="NoneType"):
        admit(method)
    space = "search={sampler: optuna, space: {method.weight: [0.5, 2.0]}}"
    assert len(admit(method, space)) == 1


def test_on_the_real_weights_an_error_that_depends_on_them_is_certain(admit):
    with pytest.raises(BadInput, match="Original knows these rows"):
        admit(f"cells.method=['{LAB}:needs_knowledge']", "model.original=tiny-random")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a driver without a GPU")
def test_a_driver_without_a_gpu_only_warns_of_code_that_needs_one(admit):
    (warning,) = admit(f"cells.method=['{LAB}:on_gpu']", has_gpu=True)
    assert "name 'triton' is not defined" in warning
    assert admit(f"cells.method=['{LAB}:on_gpu']", has_gpu=True) == []  # It has been admitted.


def test_a_large_model_is_never_loaded(admit, monkeypatch):
    monkeypatch.setattr(check, "_MAX_FULL_PARAMETERS", 0)
    (warning,) = admit(f"cells.method=['{LAB}:real_width']")
    assert "The sweep goes on" in warning
    with pytest.raises(BadInput, match="forgte"):
        admit(f"cells.method=['{LAB}:real_width', '{LAB}:misspelt']")


def test_neither_an_accident_nor_a_hang_stops_the_sweep(admit, tmp_path, monkeypatch):
    flaky = f"{{name: '{LAB}:flaky', marker: '{tmp_path}/failed', label: flaky}}"
    assert admit(f"cells.method=[{flaky}]") == [] and (tmp_path / "failed").exists()
    monkeypatch.setattr(check, "_QUICK_CPU_SECONDS", 0.2)
    assert admit(f"cells.method=[{flaky}, '{LAB}:endless']") == []


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_the_narrow_model_has_the_real_ones_parameters_by_name(kind):
    config = AutoConfig.for_model(kind, num_hidden_layers=3, vocab_size=300, pad_token_id=0)
    with torch.device("meta"):
        real = AutoModelForCausalLM.from_config(config)
    narrow = narrow_module(config)
    assert list(dict(narrow.named_parameters())) == list(dict(real.named_parameters()))
    assert narrow.num_parameters() < 500_000 and narrow.config.vocab_size == 300
