"""The pseudo-likelihood of Zhu and Nakhleh (2018): the sum of the log-likelihoods of all triples of species."""

from phyloacc_gpu.networks.pseudo.likelihood import PseudoLikelihood

__all__ = ["PseudoLikelihood"]
