from lookwhere.app.cli import main

main()
