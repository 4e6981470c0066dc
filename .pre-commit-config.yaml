# Run `pre-commit install` once, in the project's environment. The hooks use that environment's tools.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: clear-outputs
        name: clear notebook outputs
        entry: jupyter nbconvert --clear-output --inplace
        language: system
        types: [jupyter]
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^coala_lib/.*\.py$
        pass_filenames: false
