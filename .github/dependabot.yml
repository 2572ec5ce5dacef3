version: 2
updates:
  - package-ecosystem: npm
    directory: /
    schedule:
      interval: weekly
    # A release that has been tampered with is most often withdrawn within days. Security updates do not wait.
    cooldown:
      default-days: 7
    # A user's install keeps the widest range that works.
    versioning-strategy: increase-if-necessary
    groups:
      compatible:
        update-types: [minor, patch]
    ignore:
      # These follow the oldest Node that kubecred supports. CI installs client-node 2 by itself.
      - dependency-name: "@types/node"
        update-types: ["version-update:semver-major"]
      - dependency-name: "@kubernetes/client-node"
        update-types: ["version-update:semver-major"]
  - package-ecosystem: github-actions
    directory: /
    schedule:
      interval: monthly
    groups:
      actions:
        patterns: ["*"]
