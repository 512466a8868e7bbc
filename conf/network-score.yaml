defaults:
  - markers
  - _self_

input:
  network: null     # in rich or extended Newick; by default, the -truenet of the markers' PhyloNet block
theta: null         # one theta for all edges, in place of the network's own
max_seconds: 600    # a full likelihood that would take longer is refused
out: null           # a folder for the figures, the fit of the patterns, other Newick forms and the major tree
figure_format: svg  # svg, pdf or png
overwrite: false
