# @package _global_
# A Slurm array, with a job for each shard of each run. Other sbatch options are under hydra.launcher.
defaults:
  - override /hydra/launcher: submitit_slurm

launcher:
  name: slurm
  account: null
  partition: null
  qos: null
  cpus: 8          # per job
  memory_gb: 4     # per job
  minutes: 240     # shortly before this time is up, a job puts itself back in the queue
  requeues: 20     # how often it may do that
  jobs: 256        # the most that run at once
  setup: ""        # shell commands that each job starts with, such as "module load cuda"
threads: ${launcher.cpus}

hydra:
  launcher:
    name: phyloacc-gpu
    submitit_folder: ${out_folder:}/slurm
    account: ${launcher.account}
    partition: ${launcher.partition}
    qos: ${launcher.qos}
    cpus_per_task: ${launcher.cpus}
    mem_gb: ${launcher.memory_gb}
    timeout_min: ${launcher.minutes}
    max_num_timeout: ${launcher.requeues}
    array_parallelism: ${launcher.jobs}
    additional_parameters:
      requeue: true
    setup:
      - export SRUN_CPUS_PER_TASK=${launcher.cpus}  # from Slurm 22.05, srun need not inherit the number
      - ${launcher.setup}
