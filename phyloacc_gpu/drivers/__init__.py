"""Drivers that take loci through the sampler and a likelihood backend."""
