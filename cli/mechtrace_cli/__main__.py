from mechtrace_cli.main import main

main()
