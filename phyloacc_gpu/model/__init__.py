"""The statistical model: species tree, substitutions, priors and loci."""
