out: results      # the folder of a finished run
null_loci: null   # loci without acceleration; by default, 20 for each of the run's, up to 10,000 or a fifth of them
power:
  loci: 40        # for each rate and each third of the lengths; 0 leaves out the power curve
  rates: [0.6, 1.0, 2.0, 4.0]
input:
  coalescent_tree: null  # a run in st mode needs this or theta.value, unless it was given one itself
theta:
  value: null
seed: 1
backend: auto
threads: null
overwrite: false
