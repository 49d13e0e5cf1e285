# Starts a scoring run each day, which takes up what an outage or a time limit left pending.
# After 60 days without activity, GitHub switches off any workflow that has a schedule. So the schedule is here alone,
# and a merge still starts "Score and publish".
name: Daily run

on:
  schedule:
    - cron: "23 4 * * *"

permissions: {}

jobs:
  start:
    name: Start the scoring run
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      actions: write # the dispatch, which is the one event that this token can start a workflow with
    steps:
      - name: Dispatch it
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh workflow run score.yml --ref main --repo "$GITHUB_REPOSITORY"
