# A gate on pull requests, for .github/workflows/. The runner needs benchprobe's packages.
# It fails if the pull request's schema.sql makes bench.sql slower than the base branch's does.
on: pull_request
jobs:
  benchprobe:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
        with: { fetch-depth: 2 }
      - run: git show HEAD^:schema.sql >base.sql
      - run: benchprobe run gate.toml --fail-on not_cleared,result_differs --format markdown >>"$GITHUB_STEP_SUMMARY"
