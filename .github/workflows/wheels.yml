# For other projects to call: it builds each job on a machine of its own, and publishes the wheels as
# an index on GitHub Pages. docs/github.md has the set-up.
name: GPU wheels

on:
  workflow_call:
    inputs:
      manygpu:
        description: The manygpu to install, as a requirement with its build extra
        type: string
        required: true
      arguments:
        description: Arguments for `manygpu build`
        type: string
        default: ""
      runs-on:
        description: The label of the runners that build
        type: string
        default: ubuntu-24.04
      variants:
        description: Whether to publish wheel variants too
        type: boolean
        default: false
      branch:
        description: The branch that keeps the index between runs
        type: string
        default: wheels
      publish:
        description: Whether to publish. If not, the wheels are only the run's artifacts
        type: boolean
        default: true

permissions: {}

# Inputs reach a command only through these. xargs splits ARGUMENTS at spaces and honours quotes,
# but expands nothing.
env:
  MANYGPU: ${{ inputs.manygpu }}
  ARGUMENTS: ${{ inputs.arguments }}

defaults:
  run:
    shell: bash

jobs:
  plan:
    name: List the jobs
    runs-on: ${{ inputs.runs-on }} # as a job's name can come from the runner's Python
    timeout-minutes: 20
    permissions:
      contents: read
    outputs:
      jobs: ${{ steps.list.outputs.jobs }}
    steps:
      - &checkout
        uses: actions/checkout@8e8c483db84b4bee98b60c0593521ed34d9990e8 # v6.0.1
        with:
          fetch-depth: 0 # many projects take their version from the last tag
          persist-credentials: false
          submodules: recursive
      - &install
        name: Install manygpu
        run: |
          python3 -m venv "$RUNNER_TEMP/manygpu"
          "$RUNNER_TEMP/manygpu/bin/pip" install "$MANYGPU"
      - id: list
        name: List the jobs
        run: |
          xargs "$RUNNER_TEMP/manygpu/bin/manygpu" build --list-jobs <<< "$ARGUMENTS" |
            python3 -c 'import json, sys; print("jobs=" + json.dumps(sys.stdin.read().split()))' \
            >> "$GITHUB_OUTPUT"

  build:
    name: Build ${{ matrix.job }}
    needs: plan
    runs-on: ${{ inputs.runs-on }}
    timeout-minutes: 360
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.plan.outputs.jobs) }}
    steps:
      - *checkout
      - *install
      - name: Build and prove the wheel
        run: |
          xargs "$RUNNER_TEMP/manygpu/bin/manygpu" build --only "$JOB" \
            --output-dir "$RUNNER_TEMP/wheels" <<< "$ARGUMENTS"
        env:
          JOB: ${{ matrix.job }}
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: wheels-${{ matrix.job }}
          path: ${{ runner.temp }}/wheels/
          if-no-files-found: error

  # It runs none of the project's code, as it alone can publish.
  publish:
    name: Publish the index
    needs: build
    if: inputs.publish
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    concurrency:
      group: manygpu-index-${{ inputs.branch }}
      queue: max # or else a third run would cancel the second, and its wheels would be lost
    permissions:
      contents: write # to push the index's branch
      pages: write # to deploy it
      id-token: write # by which Pages knows this job
    env:
      BRANCH: ${{ inputs.branch }}
    steps:
      - uses: actions/checkout@8e8c483db84b4bee98b60c0593521ed34d9990e8 # v6.0.1
        with:
          path: index
          fetch-depth: 0
          persist-credentials: true # for the push
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          pattern: wheels-*
          path: ${{ runner.temp }}/wheels/
      - *install
      - name: Add the wheels to the index
        run: |
          git -C index switch "$BRANCH" || git -C index switch --orphan "$BRANCH"
          shopt -s nullglob # each artifact gets a subfolder, unless there is only one
          "$RUNNER_TEMP/manygpu/bin/manygpu" index ${VARIANTS:+--variants} \
            "$RUNNER_TEMP/wheels" "$RUNNER_TEMP"/wheels/*/ index
        env:
          VARIANTS: ${{ inputs.variants && 'yes' || '' }}
      - name: Keep the index for the next run
        run: |
          git -C index add --all --force
          git -C index -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --allow-empty --message "Add the wheels of $GITHUB_SHA"
          git -C index push origin "HEAD:refs/heads/$BRANCH"
      - id: upload
        uses: actions/upload-pages-artifact@7b1f4a764d45c48632c6b24a0339c27f5614fb0b # v4.0.0
        with:
          name: index-${{ github.run_attempt }} # a job that is run again needs a new name
          path: index
      # actions/deploy-pages names a deployment after the project's commit. For a second tag on that
      # commit, Pages then reports success and goes on serving the old site.
      - id: deploy
        name: Deploy the index's own commit
        timeout-minutes: 15
        run: |
          ask() { curl --silent --show-error --fail --retry 5 --oauth2-bearer "$@"; }
          deployments="$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/pages/deployments"
          deployment=$(
            ask "$ACTIONS_ID_TOKEN_REQUEST_TOKEN" "$ACTIONS_ID_TOKEN_REQUEST_URL" |
              jq --argjson artifact "$ARTIFACT" --arg commit "$(git -C index rev-parse HEAD)" \
                '{artifact_id: $artifact, pages_build_version: $commit, oidc_token: .value}' |
              ask "$TOKEN" --json @- "$deployments"
          ) || { echo "::error::Cannot deploy. Is Pages' source set to GitHub Actions?"; exit 1; }
          jq --raw-output '"page_url=" + .page_url' <<< "$deployment" >> "$GITHUB_OUTPUT"
          id=$(jq --raw-output '.id // (.status_url | split("/")[-1])' <<< "$deployment")
          while status=$(ask "$TOKEN" "$deployments/$id" | jq --raw-output .status); do
            case $status in
              succeed) exit ;;
              *_failed | *_cancelled | *_lost) break ;;
            esac
            sleep 2
          done
          echo "::error::The deployment did not succeed. Its last status was: $status"
          exit 1
        env:
          ARTIFACT: ${{ steps.upload.outputs.artifact_id }}
          TOKEN: ${{ github.token }}
