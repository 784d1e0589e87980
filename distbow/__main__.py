from distbow.cli import main

main()
