"""Rate shifts in conserved elements, under gene-tree discordance."""

__version__ = "0.1.0"
