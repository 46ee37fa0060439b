from wavesim.cli import main

main()
