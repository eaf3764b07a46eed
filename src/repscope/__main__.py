from repscope.cli.app import main

main()
