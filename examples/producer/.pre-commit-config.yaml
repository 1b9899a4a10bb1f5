repos:
  - repo: ../gatekeeper     # the path or git URL of Gatekeeper's repository
    rev: main               # `pre-commit autoupdate --freeze` pins it
    hooks:
      - id: gatekeeper-lint
      - id: gatekeeper-diff
      - id: gatekeeper-compat
        args: [schemas/rides.avsc, "origin/main:schemas/rides.avsc", --contract, contracts/rides.yaml]
