from wmscore.cli import main

main()
