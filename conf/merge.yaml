out: results  # the folder that the shards, or the runs of a sweep, wrote to
