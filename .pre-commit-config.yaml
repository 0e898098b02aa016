# These run the tools that ./test.sh installs in .venv, so their versions are pyproject.toml's.
repos:
  - repo: local
    hooks:
      - id: ruff
        name: ruff
        entry: .venv/bin/ruff check --fix
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types_or: [python, pyi]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        types: [python]
        pass_filenames: false
      - id: imports
        name: import-linter
        entry: .venv/bin/python -m scripts.lint_imports
        language: system
        types: [python]
        pass_filenames: false
      - id: reference
        name: docs/commands.md and docs/tools.md
        entry: .venv/bin/python -m scripts.reference
        language: system
        files: ^nested_memory/(cli|mcp)/
        pass_filenames: false
