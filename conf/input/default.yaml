# @package _global_
input:
  alignment: ???      # FASTA or MAF, plain or compressed, or a folder of either
  bed: null           # the loci: columns of a FASTA, or genome coordinates for MAF
  ids: null           # the names of the loci to run, as a list or a file
  reference: null     # MAF: the species that the bed refers to; by default, that of the first row
  softmask: false     # true reads lower case as missing data
  deleted_share: 0.8  # a species has lost an element if over this share of it is '-'
adaptive:
  scf_cutoff: 0.5     # a locus takes gt if its mean site concordance factor is below this
  low_share: null     # or, if set: if at least this share of its branches are below the cutoff
  quartets: 100       # the most quartets per branch
filter:               # a locus is skipped if it has:
  min_sites: 0              # fewer columns
  min_species: 0            # fewer species with data
  min_informative_sites: 0  # fewer parsimony-informative sites
  gappy_columns: null       # at least this share of columns that are half gaps
  gappy_species: null       # at least this share of species that are half unknown
  conserved_deleted: null   # over this share of its conserved species deleted
  trim_columns: null        # before all that, drop the columns with over this share unknown
