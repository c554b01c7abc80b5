from quickthorn.cli import main

main()
