defaults:
  - calls
  - _self_

out: results      # the folder of a finished run
overwrite: false  # true writes the tables and the report even if they are up to date
