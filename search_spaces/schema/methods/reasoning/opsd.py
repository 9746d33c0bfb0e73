"""Settings of on-policy self-distillation."""

from search_spaces.schema.methods.reasoning.base import DistillationSettings


class OpsdSettings(DistillationSettings):
    """On-Policy Self-Distillation into a LoRA adapter, from a teacher that sees the solution."""

    implementation = "trainables.methods.reasoning.opsd:Opsd"
    name: str = "opsd"
