from ._commands.cli.main import main

main()
