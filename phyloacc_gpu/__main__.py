from phyloacc_gpu.commands.main import main

main()
