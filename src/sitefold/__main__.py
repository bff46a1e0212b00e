"""`python -m sitefold`."""

from sitefold.cli import main

if __name__ == "__main__":
    main()
