backend: auto  # cuda: fail if there is no working GPU; cpu: do not look for one
