"""A built-in's settings and its code have one name in their two packages, and one registry."""

import pkgutil
from importlib import import_module
from importlib.util import find_spec

import pytest

from search_spaces.schema.benchmarks.registry import BENCHMARKS
from search_spaces.schema.find_paths import built_in_paths, find_locations
from search_spaces.schema.methods.registry import METHODS
from search_spaces.schema.optimizers.registry import OPTIMIZERS
from search_spaces.schema.tasks.registry import Diagnostics, Downstream

TASKS = [
    task
    for section in (Downstream, Diagnostics)
    for field in section.model_fields.values()
    if hasattr(task := field.annotation.__args__[0], "implementation")
]
# The package of settings → that of the code, and the registry.
PACKAGES = {
    "benchmarks": ("trainables.benchmarks", BENCHMARKS),
    "methods": ("trainables.methods", METHODS),
    "optimizers": ("trainables.optim", OPTIMIZERS),
    "tasks": ("trainables.tasks", TASKS),
}


def classes_with_code(package):
    root = import_module(f"search_spaces.schema.{package}")
    for module in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
        for value in vars(import_module(module.name)).values():
            if isinstance(value, type) and value.__module__ == module.name:
                yield from [value] * ("implementation" in vars(value))


@pytest.mark.parametrize("package", PACKAGES)
def test_every_built_in_is_in_its_registry_once(package):
    _, registry = PACKAGES[package]
    assert sorted(classes_with_code(package), key=str) == sorted(registry, key=str)


@pytest.mark.parametrize("package", PACKAGES)
def test_settings_have_the_name_of_their_codes_module_or_package(package):
    code, registry = PACKAGES[package]
    for settings in registry:
        module = settings.implementation.partition(":")[0]
        if module == "torch.optim":  # AdamW has no code here.
            continue
        mirror = settings.__module__.replace(f"search_spaces.schema.{package}", code)
        assert f"{module}.".startswith(f"{mirror}."), settings
        assert find_spec(module), settings


@pytest.mark.parametrize(
    ("section", "registry"),
    [("benchmark", BENCHMARKS), ("method", METHODS), ("optimizer", OPTIMIZERS)],
)
def test_a_key_is_a_path_in_all_built_ins_that_have_it_or_in_none(section, registry):
    """A sweep file's paths are anchored before it is known which built-in each cell runs."""
    for settings in registry:
        expected = {
            key: location
            for key, location in built_in_paths().items()
            if key.startswith(f"{section}.") and key.split(".")[1] in settings.model_fields
        }
        assert dict(find_locations(settings, section)) == expected, settings
