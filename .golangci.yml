version: "2"
run:
  build-tags: [vm, platforms]
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - misspell
    - nolintlint
    - unconvert
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
