"""Settings of the membership task."""

from typing import Literal

from search_spaces.paths import ModelLocation
from search_spaces.schema.metrics import neither
from search_spaces.schema.settings import OneOrMore
from search_spaces.schema.tasks.base import TaskSettings
from search_spaces.schema.tasks.figures import Figure, Plot

PERCENTS = (1, 5)
"""The false-positive rates at which the true-positive rate is given."""
_ATTACKS = ("loss", "zlib", "min_k", "min_k_plus_plus", "gradnorm", "reference")


class MembershipSettings(TaskSettings):
    """Membership attacks, which try to tell the forget rows from the holdout rows."""

    implementation = "trainables.tasks.membership.task:Membership"
    definitions = (
        neither(
            "auc/*",
            "The chance that the attack ranks a forget row as more of a member than a holdout "
            "row; Retrain's is the value to match",
        ),
        *(
            neither(
                f"tpr_{percent}/*",
                f"The share of the forget rows that the attack finds while it accuses at most "
                f"{percent}% of the holdout rows",
            )
            for percent in PERCENTS
        ),
        neither("rows_*", "The number of those rows"),
    )

    reference: ModelLocation | None = None
    """The model whose loss the reference attack subtracts, which must not have seen the forget
    rows. The default is `model.base`; without either, that attack is left out."""
    without: OneOrMore[Literal["gradnorm", "reference"]] | None = None
    """The costlier attacks to leave out."""

    def runs(self, attack: str) -> bool:
        return attack not in (self.without or ())

    @property
    def views(self) -> tuple[Figure, ...]:
        plots = tuple(Plot(y=f"auc/{name}", title=name, y_label="AUC") for name in _ATTACKS)
        caption = "At 1 the attack tells all rows apart. Well below Retrain is also a leak."
        return (Figure(title="Membership attacks", plots=plots, caption=caption),)
