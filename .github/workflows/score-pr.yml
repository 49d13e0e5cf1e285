# Adds scores to a pull request's report before the merge. Only its manifests are read, as data; nothing is stored.
name: Score a pull request

on:
  workflow_dispatch:
    inputs:
      number:
        description: The pull request's number
        type: number
        required: true

permissions: {}

concurrency:
  group: score-pr-${{ inputs.number }}
  cancel-in-progress: true

env:
  ADVBOARD_CACHE: ${{ github.workspace }}/.cache

jobs:
  plan:
    name: Find what scoring needs
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      pull-requests: read # its last commit
    outputs:
      head: ${{ steps.plan.outputs.head }}
      extras: ${{ steps.plan.outputs.extras }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: main
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/install
      - name: Read the pull request's manifests
        id: plan
        env:
          GITHUB_TOKEN: ${{ github.token }}
          ADVBOARD_DATASET: ${{ vars.ADVBOARD_DATASET }}
          NUMBER: ${{ inputs.number }}
        run: advboard ci extras "$NUMBER"

  score:
    name: Score the submission
    needs: plan
    runs-on: ${{ fromJSON(vars.ADVBOARD_RUNNER || '"ubuntu-24.04"') }}
    timeout-minutes: 350
    permissions:
      contents: read
      pull-requests: read # who opened it, and its last commit
    outputs:
      head: ${{ steps.review.outputs.head }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: main
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/install
        with:
          torch: "true"
          extras: ${{ needs.plan.outputs.extras }}
          downloads: "true"
          python: ${{ vars.ADVBOARD_PYTHON }}
      - name: Write the report
        id: review
        env:
          GITHUB_TOKEN: ${{ github.token }}
          ADVBOARD_DATASET: ${{ vars.ADVBOARD_DATASET }}
          NUMBER: ${{ inputs.number }}
          HEAD_SHA: ${{ needs.plan.outputs.head }}
          HF_TOKEN: ${{ secrets.HF_READ_TOKEN }}
          # A board that names a runner must not fall back to its CPU unnoticed.
          DEVICE: ${{ vars.ADVBOARD_DEVICE || (vars.ADVBOARD_RUNNER && 'cuda') || 'auto' }}
        run: advboard ci review "$NUMBER" --head "$HEAD_SHA" --device "$DEVICE" --out "$RUNNER_TEMP/report/report.json"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: report
          path: ${{ runner.temp }}/report
          retention-days: 7
          overwrite: true
      - name: Keep the suites' downloads for later jobs
        if: ${{ !cancelled() && hashFiles('.cache/datasets/*', '.cache/downloads/*') != '' }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            .cache/datasets
            .cache/downloads
          key: downloads-${{ hashFiles('.cache/datasets/*', '.cache/downloads/*') }}

  comment:
    name: Post the report
    needs: score
    if: ${{ !cancelled() && needs.score.outputs.head != '' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      pull-requests: write # the comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: main
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: report
          path: ${{ runner.temp }}/report
      - name: Post or update the comment
        env:
          GITHUB_TOKEN: ${{ github.token }}
          ADVBOARD_DATASET: ${{ vars.ADVBOARD_DATASET }}
          HEAD_SHA: ${{ needs.score.outputs.head }}
        run: advboard ci comment "$RUNNER_TEMP/report/report.json" --head "$HEAD_SHA"
