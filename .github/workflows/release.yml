# A tag publishes. Started by hand, it does everything else. docs/releasing.md has the set-up.
# No job reads a cache, so nothing from an earlier run can reach a release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions: {}

concurrency:
  group: release-${{ github.ref }}

env:
  MANYGPU_DEBIAN_MIRROR: ${{ vars.DEBIAN_MIRROR }}

jobs:
  test:
    name: Test
    # actionlint does not know the `$/` spelling.
    uses: ./.github/workflows/ci.yml # zizmor: ignore[self-repository]
    permissions:
      contents: read

  plan:
    name: Plan the jobs
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      libraries: ${{ steps.plan.outputs.libraries }}
      gpus: ${{ steps.plan.outputs.gpus }}
    steps:
      - uses: actions/checkout@8e8c483db84b4bee98b60c0593521ed34d9990e8 # v6.0.1
        with:
          persist-credentials: false
      - id: plan
        run: python3 noxfile.py -s release-plan -- "$IMAGE_REGISTRY/$GITHUB_REPOSITORY"
        env:
          IMAGE_REGISTRY: ${{ vars.IMAGE_REGISTRY }}
          GPU_RUNNERS: ${{ vars.GPU_RUNNERS }}

  library:
    name: Compile ${{ matrix.library }}
    needs: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        library: ${{ fromJSON(needs.plan.outputs.libraries) }}
    steps:
      - uses: actions/checkout@8e8c483db84b4bee98b60c0593521ed34d9990e8 # v6.0.1
        with:
          persist-credentials: false
      - run: python3 noxfile.py -s build -- --engine docker --part "$LIBRARY"
        env:
          LIBRARY: ${{ matrix.library }}
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: part-${{ matrix.library }}
          path: dist/parts/
          if-no-files-found: error

  merge:
    name: Merge, audit and emulate
    needs: library
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@8e8c483db84b4bee98b60c0593521ed34d9990e8 # v6.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          pattern: part-*
          merge-multiple: true
          path: dist/parts/
      - run: python3 noxfile.py -s release -- --engine docker --merge dist/parts
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: distributions
          path: |
            dist/release/*.whl
            dist/release/*.tar.gz
          if-no-files-found: error
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: report
          path: dist/release/report.json
          if-no-files-found: error

  smoke:
    name: Run on ${{ matrix.gpu.target }}
    needs: [plan, merge]
    if: needs.plan.outputs.gpus != '[]'
    runs-on: ${{ matrix.gpu.runner }}
    timeout-minutes: 30
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        gpu: ${{ fromJSON(needs.plan.outputs.gpus) }}
    steps:
      - uses: actions/checkout@8e8c483db84b4bee98b60c0593521ed34d9990e8 # v6.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          name: distributions
          path: dist/
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          name: report
          path: dist/
      - run: python3 noxfile.py -s "smoke($TARGET)" -- --hardware
        env:
          TARGET: ${{ matrix.gpu.target }}
      # A failure takes evidence back, so its report counts too.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: report-${{ strategy.job-index }}-${{ matrix.gpu.runner }}
          path: dist/report.json
          if-no-files-found: error

  # It runs none of the project's code, as it alone can publish.
  pypi:
    name: Publish the wheels and the sdist
    needs: [test, merge, smoke]
    if: >-
      !cancelled() && github.event_name == 'push'
      && needs.test.result == 'success' && needs.merge.result == 'success'
      && (needs.smoke.result == 'success' || needs.smoke.result == 'skipped')
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    environment: pypi
    permissions:
      id-token: write # trusted publishing
    steps:
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          name: distributions
          path: dist/
      - uses: pypa/gh-action-pypi-publish@dc37677b2e1c63e2034f94d8a5b11f265b73ba33 # v1.14.2

  images:
    name: Publish the images
    needs: [plan, pypi]
    if: >-
      !cancelled() && needs.plan.result == 'success'
      && (needs.pypi.result == 'success' || github.event_name != 'push')
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write # to push images
    steps:
      - uses: actions/checkout@8e8c483db84b4bee98b60c0593521ed34d9990e8 # v6.0.1
        with:
          persist-credentials: false
      # With no registry named, the login would send the token to Docker's default one.
      - if: github.event_name == 'push' && vars.IMAGE_REGISTRY != ''
        uses: docker/login-action@5e57cd118135c172c3672efd75eb46360885c0ef # v3.6.0
        with:
          registry: ${{ vars.IMAGE_REGISTRY }}
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: python3 noxfile.py -s images -- "$IMAGE_REGISTRY/$GITHUB_REPOSITORY" ${PUSH:+--push}
        env:
          PUSH: ${{ github.event_name == 'push' && 'yes' || '' }}
          IMAGE_REGISTRY: ${{ vars.IMAGE_REGISTRY }}
