backend: auto      # cuda: fail if there is no working GPU; cpu: do not look for one
gpu_sampler: host  # the one to check: host or device
