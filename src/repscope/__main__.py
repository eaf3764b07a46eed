from repscope.cli.app import program

program()
