out: results  # the folder of a finished run
locus: ???
model: null   # M0, M1 or M2; by default, the locus's call, or else the model with the most evidence
format: pdf   # pdf, svg or png
file: null    # by default, plots/LOCUS.FORMAT under out; its ending sets the format
overwrite: false
