# Copy this to .github/workflows/, and make the status "Sayso proof" a required check, with GitHub Actions as
# its source. It runs none of the pull request's code. Set two Actions variables:
#   SAYSO_PUBLIC_KEYS  the output of `sayso audit key`
#   SAYSO_PACKAGE      where pip gets Sayso, such as git+https://github.com/OWNER/sayso@COMMIT
#
# The verdict is a commit status because GitHub keeps a job's result for each event apart: the failure after a
# push would still block the merge after the review.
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
  statuses: write

concurrency: sayso-proof-${{ github.event.pull_request.number }}

jobs:
  verify:
    name: Sayso proof job
    # A review of a fork's pull request gets a token that cannot set a status.
    if: github.event_name == 'pull_request_target' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 10
    env:
      KEYS: ${{ vars.SAYSO_PUBLIC_KEYS }}
      PACKAGE: ${{ vars.SAYSO_PACKAGE }}
      PULL: ${{ github.event.pull_request.number }}
      HEAD: ${{ github.event.pull_request.head.sha }}
      GITHUB_TOKEN: ${{ github.token }}
    steps:
      - run: |
          report() {
            gh api --silent "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/statuses/$HEAD" -f context='Sayso proof' \
              -f state="$1" -f description="$2" \
              -f target_url="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
          }
          report pending 'Verifying'
          GITHUB_TOKEN='' pipx install "$PACKAGE"
          printenv KEYS > keys.pem
          if sayso attest verify --repo "$GITHUB_REPOSITORY" --pull "$PULL" --head "$HEAD" --key keys.pem --second-review
          then report success 'No proof or second review is missing'
          else report failure 'Proof or a second review is missing: see the log'
          fi
