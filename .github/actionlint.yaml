paths:
  .github/workflows/wheels.yml:
    # GitHub has had this key since May 2026, which is after the pinned actionlint.
    ignore: ['unexpected key "queue" for "concurrency" section']
