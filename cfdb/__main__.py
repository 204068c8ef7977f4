"""`python -m cfdb` is the `cfdb` command."""

from cfdb.cli.main import main

if __name__ == "__main__":
    main(prog_name="cfdb")
