"""The refusal that both likelihoods share."""

from phyloacc_gpu.common.errors import InputError


class TooCostly(InputError):
    """This network's score would take too much time or memory. A search passes over it."""
