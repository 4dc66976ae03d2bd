# The same gate for .gitlab-ci.yml. The merge request shows each finding as a failed test.
benchprobe:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  script:
    - git show "$CI_MERGE_REQUEST_DIFF_BASE_SHA:schema.sql" >base.sql
    - benchprobe run gate.toml --fail-on not_cleared,result_differs --format junit >benchprobe.xml
  artifacts:
    when: always
    reports: { junit: benchprobe.xml }

# Each night adds one file to the cached folder, and the job fails on the night that first shows a step down.
benchprobe-nightly:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  variables:
    BENCHPROBE_HOME: .benchprobe
  script:
    - benchprobe run --name nightly --script bench.sql --setup schema.sql --fail-on step
  cache:
    key: benchprobe-history
    when: always
    paths: [.benchprobe/experiments]
