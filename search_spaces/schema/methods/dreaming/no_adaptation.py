"""Settings of the baseline that learns nothing."""

from search_spaces.schema.components import Component


class NoAdaptationSettings(Component):
    """A baseline: the starting model, with no training."""

    implementation = "trainables.methods.dreaming.no_adaptation:NoAdaptation"
    name: str = "no_adaptation"
