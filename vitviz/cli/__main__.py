from vitviz.cli import main

main()
