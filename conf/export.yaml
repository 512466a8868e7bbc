out: results     # the folder of a finished run
formats: [phyloacc, phyloacc_post, bed, newick]  # and traces
folder: null     # each format gets a folder in this one; by default, export under out
prefix: phyloacc # of the names of the binaries' tables
loci: null       # for newick and traces: names, as a list or a file; by default, newick takes the called loci
model: null      # for newick and traces: M0, M1 or M2; by default, as in plot
draws: 1000      # for traces: per chain
overwrite: false
