# Fails a pull request that breaks a contract, and publishes each contract once it is merged.
#
# It needs two repository variables and a secret:
#   GATEKEEPER_SOURCE   what pip installs, such as git+https://HOST/PATH.git@TAG
#   CATALOG_REPOSITORY  the catalog's repository, as OWNER/NAME
#   CATALOG_TOKEN       a token that may push to it
name: contracts

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  GATEKEEPER_SOURCE: ${{ vars.GATEKEEPER_SOURCE }}

jobs:
  check:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    env:
      BASE: origin/${{ github.base_ref }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - id: install
        run: pip install "$GATEKEEPER_SOURCE"
      - name: The contracts are sound
        run: gatekeeper lint contracts --format github
      - name: Each change is covered by its version and its notice
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: gatekeeper diff "$BASE:contracts" contracts --format github
      - name: The schema breaks no reader, and the gate would pass its records
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: gatekeeper compat schemas/rides.avsc "$BASE:schemas/rides.avsc" --contract contracts/rides.yaml --format github

  publish:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: catalog
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.CATALOG_REPOSITORY }}
          token: ${{ secrets.CATALOG_TOKEN }}
          path: catalog
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install "$GATEKEEPER_SOURCE"
      - name: Publish each new version
        run: gatekeeper publish contracts --catalog catalog --format github
      - name: Push the catalog
        working-directory: catalog
        run: |
          git add --all
          git diff --cached --quiet && exit 0
          git config user.name "$GITHUB_ACTOR"
          git config user.email "$GITHUB_ACTOR@users.noreply.github.com"
          git commit --message "Publish from $GITHUB_REPOSITORY@$GITHUB_SHA"
          git push || { git pull --rebase && git push; }
