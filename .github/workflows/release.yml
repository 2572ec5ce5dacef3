# Pushing a tag such as v1.2.3 makes a draft release. Started by hand, it only builds.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # Dev dependencies count, since the command line bundles some of them and the rest build it.
  audit:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: npm audit --package-lock-only --audit-level=moderate

  build:
    strategy:
      fail-fast: false
      matrix:
        # The executable holds the Node that builds it, so each platform builds its own.
        include:
          - { platform: linux-amd64, runner: ubuntu-24.04 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          - { platform: darwin-amd64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: windows-amd64, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    # Node does not support single executables on macOS on Intel. If that build fails, the release goes without it.
    continue-on-error: ${{ matrix.platform == 'darwin-amd64' }}
    timeout-minutes: 20
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: npm ci --no-audit --no-fund
      - run: npm run package
      - name: Archive
        run: |
          mkdir -p assets
          program=kubecred
          if [[ $PLATFORM == windows-* ]]; then program=kubecred.exe; fi
          if [[ $GITHUB_REF_TYPE == tag && $GITHUB_REF_NAME != "v$("release/$program" --version)" ]]; then
            echo "The tag $GITHUB_REF_NAME is not the version of the program" >&2
            exit 1
          fi
          tar -czf "assets/kubecred-$PLATFORM.tar.gz" -C release "$program" LICENSE
          if [[ $PLATFORM == linux-* ]]; then cp release/kubecred-image.tar "assets/kubecred-image-$PLATFORM.tar"; fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: assets
          if-no-files-found: error

  # Apart from `publish`, so that no package runs with a token that can write.
  index:
    needs: [audit, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          path: assets
          merge-multiple: true
      - run: npm ci --no-audit --no-fund
      - run: npm pack --pack-destination assets
      - name: Index
        run: |
          cp dist/kubecred.cdx.json assets
          helm package deploy/chart --destination chart
          mv chart/*.tgz assets/kubecred-chart.tgz
          node_modules/.bin/tsx scripts/package/index-release.ts assets "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: assets

  publish:
    if: github.event_name == 'push'
    needs: index
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: assets
      - run: gh release create "$GITHUB_REF_NAME" assets/* --draft --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
