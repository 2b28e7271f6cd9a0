from factkeep.cli import main

main()
