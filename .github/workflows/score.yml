# Checks and scores all that is pending, commits the results, merges the Hub pull requests and deploys the site.
# It is one run because a push made with the workflow's token starts no other workflow.
name: Score and publish

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions: {}

# GitHub keeps only the newest waiting run, so each run starts from the tip of main and takes all that is pending.
# A run that a push starts leaves the board's own attacks, which can take hours, to a run that it dispatches. The two
# kinds do not queue behind each other, so no entry waits for those attacks.
concurrency:
  group: score-and-publish-${{ github.event_name }}

defaults:
  run:
    shell: bash

env:
  ADVBOARD_CACHE: ${{ github.workspace }}/.cache

jobs:
  plan:
    name: Find what is pending
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    outputs:
      commit: ${{ steps.plan.outputs.commit }}
      seed: ${{ steps.plan.outputs.seed }}
      entries: ${{ steps.plan.outputs.entries }}
      shards: ${{ steps.plan.outputs.shards }}
      makers: ${{ steps.plan.outputs.makers }}
      later: ${{ steps.plan.outputs.later }}
      extras: ${{ steps.plan.outputs.extras }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: main
          persist-credentials: false
      - uses: ./.github/actions/install
      - name: Choose the seed and the shards
        id: plan
        env:
          MOST: ${{ vars.ADVBOARD_SHARDS || '4' }}
          LATER: ${{ github.event_name == 'push' && '--make-later' || '' }}
        run: |
          advboard score --pending --transfer --plan --json > "$RUNNER_TEMP/plan.json"
          advboard ci matrix "$RUNNER_TEMP/plan.json" --most "$MOST" ${LATER:+"$LATER"}
      # The cache can change while the jobs run, and they must all see the same pieces. So it becomes an artifact.
      - name: Take up the reference attacks that an earlier run began
        if: steps.plan.outputs.makers != '[]'
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: shards/pieces
          key: pieces-newest
          restore-keys: pieces-
      - if: steps.plan.outputs.makers != '[]'
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: pieces-earlier
          path: shards/pieces
          if-no-files-found: ignore
          retention-days: 7
          overwrite: true

  make:
    name: Make reference attacks
    needs: plan
    if: needs.plan.outputs.makers != '[]'
    runs-on: ${{ fromJSON(vars.ADVBOARD_RUNNER || '"ubuntu-24.04"') }}
    timeout-minutes: 350
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.makers) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ needs.plan.outputs.commit }}
          persist-credentials: false
      - uses: ./.github/actions/install
        with:
          torch: "true"
          extras: ${{ needs.plan.outputs.extras }}
          downloads: "true"
          python: ${{ vars.ADVBOARD_PYTHON }}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: pieces-earlier
          path: shards/pieces
          merge-multiple: true
      - name: Do this share of the tasks, until the time is up
        env:
          SHARD: ${{ matrix.shard }}
          MINUTES: ${{ vars.ADVBOARD_ATTACK_MINUTES || '120' }}
          HF_TOKEN: ${{ secrets.HF_READ_TOKEN }}
          DEVICE: ${{ vars.ADVBOARD_DEVICE || (vars.ADVBOARD_RUNNER && 'cuda') || 'auto' }}
        run: |
          mkdir -p shards/pieces && touch shards/start
          status=0
          timeout "${MINUTES}m" advboard score --pending --make "$SHARD" --device "$DEVICE" || status=$?
          # The earlier pieces are in an artifact already.
          find shards/pieces -type f ! -newer shards/start -delete
          if [ "$status" != 124 ]; then
            exit "$status"
          elif [ -z "$(ls shards/pieces)" ]; then
            echo "::error::No task ended in $MINUTES minutes. Raise ADVBOARD_ATTACK_MINUTES, or use a GPU runner."
            exit 3
          fi
          echo "The time is up. The next run goes on from the tasks that are done."
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: pieces-${{ strategy.job-index }}
          path: shards/pieces
          if-no-files-found: ignore
          retention-days: 7
          overwrite: true

  score:
    name: Score
    needs: [plan, make]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.shards != '[]' }}
    runs-on: ${{ fromJSON(vars.ADVBOARD_RUNNER || '"ubuntu-24.04"') }}
    timeout-minutes: 350
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ needs.plan.outputs.commit }}
          persist-credentials: false
      - uses: ./.github/actions/install
        with:
          torch: "true"
          extras: ${{ needs.plan.outputs.extras }}
          downloads: "true"
          python: ${{ vars.ADVBOARD_PYTHON }}
      - if: needs.plan.outputs.makers != '[]'
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: pieces-*
          path: shards/pieces
          merge-multiple: true
      - name: Check the entries and score this shard
        env:
          SEED: ${{ needs.plan.outputs.seed }}
          SHARD: ${{ matrix.shard }}
          HF_TOKEN: ${{ secrets.HF_READ_TOKEN }}
          # A board that names a runner must not fall back to its CPU unnoticed.
          DEVICE: ${{ vars.ADVBOARD_DEVICE || (vars.ADVBOARD_RUNNER && 'cuda') || 'auto' }}
        run: advboard score --pending --transfer --seed "$SEED" --device "$DEVICE" --shard "$SHARD"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: shard-${{ strategy.job-index }}
          path: shards/shard-*.json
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

  record:
    name: Commit the results
    needs: [plan, score]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.entries != '0' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: write # the results
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ needs.plan.outputs.commit }}
          persist-credentials: false
      - uses: ./.github/actions/install
        with:
          downloads: "true"
      - if: needs.plan.outputs.makers != '[]'
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: pieces-*
          path: shards/pieces
          merge-multiple: true
      - if: needs.plan.outputs.shards != '[]'
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: shard-*
          path: shards
          merge-multiple: true
      - name: Merge the shards, and score what needs no defense
        env:
          HF_TOKEN: ${{ secrets.HF_READ_TOKEN }}
        run: |
          mkdir -p shards
          advboard score --pending --transfer --merge shards --partial --json > "$RUNNER_TEMP/scored.json" || true
      - name: Keep the unfinished reference attacks for the next run
        if: hashFiles('shards/pieces/*') != ''
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: shards/pieces
          key: pieces-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Fail for anything but a known refusal
        run: advboard ci outcome "$RUNNER_TEMP/scored.json"
      # A bad entry fails the step above, but only after the others' results are written.
      - name: Push the results
        if: ${{ !cancelled() }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: advboard ci push
      - name: Keep the suites' downloads for later jobs
        if: ${{ !cancelled() && hashFiles('.cache/datasets/*', '.cache/downloads/*') != '' }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            .cache/datasets
            .cache/downloads
          key: downloads-${{ hashFiles('.cache/datasets/*', '.cache/downloads/*') }}

  later:
    name: Start the board's own attacks
    needs: [plan, record]
    if: ${{ !cancelled() && needs.plan.outputs.later == 'true' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      actions: write # the dispatch
    steps:
      - name: Dispatch a run for them
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh workflow run score.yml --ref main --repo "$GITHUB_REPOSITORY"

  hub:
    name: Merge the Hub pull requests
    needs: record
    if: ${{ !cancelled() && vars.ADVBOARD_DATASET != '' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: hub
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: main
          persist-credentials: false
      - uses: ./.github/actions/install
      - name: Merge those of scored entries
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          ADVBOARD_DATASET: ${{ vars.ADVBOARD_DATASET }}
        run: advboard ci merge-hub

  site:
    name: Build the site
    needs: record
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
      pages: read # the site's address, for citations and badges
    steps:
      # A new checkout, so that the site shows what was committed and nothing else.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: main
          persist-credentials: false
      - uses: ./.github/actions/install
      - id: pages
        uses: actions/configure-pages@45bfe0192ca1faeb007ade9deae92b16b8254a0d # v6.0.0
      - name: Build it, without any record that cannot be read
        env:
          ADVBOARD_DATASET: ${{ vars.ADVBOARD_DATASET }}
          SITE_URL: ${{ steps.pages.outputs.base_url }}
        run: |
          advboard ci set-aside "$RUNNER_TEMP/unreadable"
          advboard build --out "$RUNNER_TEMP/site" --site-url "$SITE_URL" \
            --dataset "$ADVBOARD_DATASET" --repo-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          path: ${{ runner.temp }}/site

  deploy:
    name: Deploy to Pages
    needs: site
    if: ${{ !cancelled() && needs.site.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    permissions:
      pages: write # the deployment
      id-token: write # proves to Pages where it comes from
    steps:
      - id: deploy
        uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
