from batcheval.cli.main import main

main()
