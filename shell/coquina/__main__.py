from coquina.cli import main

main()
