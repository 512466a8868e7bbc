# A locus runs until its standard errors are within these, or within relative_se of its log Bayes factors.
bayes_factor_se: 0.2
evidence_se: 1.0
relative_se: 0.05
min_effort: 0.0    # in units of the work of a typical null locus of the same size
max_effort: 200.0
replicates: 4      # independent chains per locus
draws: 2048        # the most posterior draws kept for a locus's summaries
site_blocks: 1     # 1: the ladder raises the whole likelihood to a power
