# Checks a submission pull request, with no secrets and no attack, and scores its tables.
# The Comment workflow posts the report.
name: Review

on:
  pull_request:
    branches: [main]

permissions: {}

concurrency:
  group: review-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  ADVBOARD_CACHE: ${{ github.workspace }}/.cache

jobs:
  review:
    name: Review the submission
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
      pull-requests: read # who opened it
    steps:
      # The board as it stands. The pull request is fetched beside it and read as data.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: main
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/install
        with:
          downloads: "true"
      - name: Find out whether it holds a defense, whose check needs torch
        id: needs
        env:
          GITHUB_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: advboard ci extras "$NUMBER"
      - if: steps.needs.outputs.torch == 'true'
        uses: ./.github/actions/install
        with:
          torch: "true"
      - name: Write the report
        env:
          GITHUB_TOKEN: ${{ github.token }}
          ADVBOARD_DATASET: ${{ vars.ADVBOARD_DATASET }}
          NUMBER: ${{ github.event.pull_request.number }}
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        run: advboard ci review "$NUMBER" --head "$HEAD_SHA" --no-score --out "$RUNNER_TEMP/report/report.json"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: report
          path: ${{ runner.temp }}/report
          retention-days: 7
          overwrite: true
