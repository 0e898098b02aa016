"""`nmem`, which is also `python -m nested_memory`."""

from collections.abc import Sequence

from nested_memory import paths


def main(arguments: Sequence[str] | None = None) -> None:
    paths.put_pythonpath_last()
    from nested_memory import cli

    cli.main(arguments)


if __name__ == "__main__":
    main()
