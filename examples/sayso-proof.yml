# Copy this to .github/workflows/, and make its job, "Sayso proof", a required check. It runs none of the pull
# request's code. Set two Actions variables, which a pull request cannot change:
#   SAYSO_PUBLIC_KEYS  the output of `sayso audit key`
#   SAYSO_PACKAGE      where pip gets Sayso, such as git+https://github.com/OWNER/sayso@COMMIT
name: Sayso proof

on:
  pull_request_target:
    types: [opened, synchronize, reopened, edited]
  pull_request_review:
    types: [submitted, dismissed]

permissions:
  checks: read
  contents: read
  pull-requests: read

jobs:
  verify:
    name: Sayso proof
    runs-on: ubuntu-latest
    timeout-minutes: 10
    env:
      KEYS: ${{ vars.SAYSO_PUBLIC_KEYS }}
      PACKAGE: ${{ vars.SAYSO_PACKAGE }}
      PULL: ${{ github.event.pull_request.number }}
      HEAD: ${{ github.event.pull_request.head.sha }}
    steps:
      - run: pipx install "$PACKAGE"
      - run: |
          printenv KEYS > keys.pem
          sayso attest verify --repo "$GITHUB_REPOSITORY" --pull "$PULL" --head "$HEAD" --key keys.pem --second-review
        env:
          GITHUB_TOKEN: ${{ github.token }}
