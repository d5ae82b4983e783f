# .gitlab-ci.yml: three shards on lavapipe, merged into one test report.
# Replace OWNER with the account that hosts gpureport.
stages: [test, report]

.gpureport:
  image:
    name: ghcr.io/OWNER/gpureport:0.3.0
    entrypoint: [""] # GitLab starts a shell

kernels:
  extends: .gpureport
  stage: test
  parallel: 3
  script:
    - gpureport run --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --machine gitlab --out "shards/$CI_NODE_INDEX"
  allow_failure:
    exit_codes: 1 # the merge gives the verdict
  artifacts:
    when: always
    paths: [shards]

verdict:
  extends: .gpureport
  stage: report
  when: always
  script:
    - gpureport merge shards/*/report.json --out gpureport-results
  artifacts:
    when: always
    paths: [gpureport-results]
    reports:
      junit: gpureport-results/junit.xml
