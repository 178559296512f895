from covey._cli.main import main

main()
