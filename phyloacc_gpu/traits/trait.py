"""A trait, as the user gave it."""

from dataclasses import dataclass, field

from phyloacc_gpu.common.errors import InputError

YES_OR_NO, CATEGORIES, NUMBER = "yes or no", "categories", "number"
YES, NO, UP, DOWN = "yes", "no", "up", "down"


class UntestableError(InputError):
    """Nothing can be asked about this trait. A table's other traits are still tested."""


@dataclass(frozen=True)
class Trait:
    """The keys are branches of the run's tree. Species with a gap have no value.

    `given` holds the branches that the user named, each with what the trait became there.
    """

    name: str
    kind: str
    values: dict[int, str] | dict[int, float]
    given: dict[int, str] = field(default_factory=dict)
