from imgfeat.cli import main

main()
