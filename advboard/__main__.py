from advboard.cli import main

main()
