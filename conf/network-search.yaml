# Null leaves a key to the file's PhyloNet block, if it has one, and then to what is said here.
defaults:
  - markers
  - _self_

input:
  start: null            # a network to start from, besides the distance tree
max_reticulations: null  # 3
min_gain: null           # what a reticulation must gain to be drawn: 2.5 to 6, by the gene copies and the likelihood; more if linked
theta: null              # one theta for all edges, held fixed; by default it is fitted
search:
  networks: null         # 5: how many of the best to report
  restarts: null         # 16 annealing runs, on the fast guide
  exact_restarts: null   # further runs on the likelihood itself: 4 where it is cheap, and else 2
  steps: 100             # topologies proposed and fitted in each run
bootstrap:
  replicates: 0
  block_sites: null      # resample runs of this many consecutive sites: 1, or a 50th of all if they are linked
max_seconds: 5           # a network whose full likelihood would take longer is passed over
seed: null               # 1
backend: auto            # auto, cpu or cuda
threads: null            # all cores that the process may use
figure_format: svg       # svg, pdf or png
out: results
overwrite: false
