"""The full likelihood of a species network.

Given the frequencies x of allele 1 and y = 1 - x of allele 0 on the edges that cross a cut, the chance of the data
below the cut is a polynomial. It is held as coefficients of x^r y^(n-r), where n counts the gene copies that pass
through an edge. Carrying it across a cut, and not down each path in turn, is the idea of Rabier et al. (2021,
doi:10.1371/journal.pcbi.1008380).
"""

from phyloacc_gpu.networks.full.likelihood import MAX_SECONDS, FullLikelihood
from phyloacc_gpu.networks.requirements import TooCostly

__all__ = ["MAX_SECONDS", "FullLikelihood", "TooCostly"]
