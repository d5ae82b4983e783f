name: gpureport
description: Find races, stray indexes and wrong results in WebGPU compute kernels, on a GPU or with none
branding:
  icon: cpu
  color: green

inputs:
  config:
    description: The config file. By default gpureport.yml, or the built-in checks where there is none
  capture:
    description: A command to record on the runner and then check, as you would type it in a run step, such as npm test
  capture-args:
    description: Flags of gpureport capture, such as --subgroup-size 32, or --page index.html in place of a command
  capture-directory:
    description: The folder in which the capture runs. By default the workspace
  capture-out:
    description: The folder for the capture. By default gpureport-capture, in capture-directory
  check:
    description: Set to false to capture only, as for the base of a pull request
    default: "true"
  accepted:
    description: Files of accepted findings, separated by commas or lines, beside any gpureport-accepted.yml in the workspace
  against:
    description: The base's config or capture. A kernel whose result differs from its counterpart's there is red
  reuse:
    description: The output folder or report.json of a check of the base, whose results serve for unchanged kernels
  out:
    description: The folder for the reports
    default: gpureport-results
  filter:
    description: Run only the cases whose id contains this text
  adapter:
    description: Selectors of the adapters to use, separated by commas or lines. By default all but OpenGL
  require:
    description: Selectors that must each match an adapter, such as hardware or nvidia
  shard:
    description: Run one share of the cases, as I/N, counted from 1
  seed:
    description: The seed of the input values
  timeout:
    description: Seconds for one case
  budget:
    description: A factor above 0 on the sanitizer's budget, such as 10 to simulate larger cases. By default 1
  jobs:
    description: The number of worker processes
  quick:
    description: Use everyday values only, and no probes where there is a reference
    default: "false"
  strict:
    description: Make warnings red, in a run or a merge
    default: "false"
  machine:
    description: This machine's name in the reports. By default its host name
  bench:
    description: Run the benchmarks too, into the same reports
    default: "false"
  baseline:
    description: Earlier benchmark results as JSON. With bench, a slowdown against them is red
  threshold:
    description: The least slowdown against the baseline that is red, in percent
  duration:
    description: Seconds of each benchmark's sampling; its warm-up scales with it
  merge:
    description: Paths or globs of report.json files, separated by commas or lines, to join in place of a run
  packages:
    description: What the config's Python hooks import, as typed after pip install
  fail-on-error:
    description: Whether a red verdict fails the step. A bad input or config always does
    default: "true"
  image:
    description: An image to run as it is. By default the action pulls the one made from its own source, or else builds it
  registry:
    description: Where the action's repository publishes its images, or none to always build. By default ghcr.io
  container:
    description: Set to false to run on the host, as macOS and Windows must
    default: "true"

outputs:
  verdict:
    description: passed, failed, captured where check is false, or error where nothing could run
    value: ${{ steps.gpureport.outputs.verdict }}
  total:
    description: The number of cases
    value: ${{ steps.gpureport.outputs.total }}
  passed:
    description: Cases that passed
    value: ${{ steps.gpureport.outputs.passed }}
  failed:
    description: Cases in which the kernel was at fault
    value: ${{ steps.gpureport.outputs.failed }}
  errors:
    description: Cases that did not compile, could not be set up, crashed or timed out
    value: ${{ steps.gpureport.outputs.errors }}
  skipped:
    description: Cases that were skipped
    value: ${{ steps.gpureport.outputs.skipped }}
  known:
    description: Failures that the config tolerates
    value: ${{ steps.gpureport.outputs.known }}
  warnings:
    description: The number of warnings, over all cases
    value: ${{ steps.gpureport.outputs.warnings }}
  out-path:
    description: The folder of the reports, from the workspace
    value: ${{ steps.gpureport.outputs.out-path }}
  junit-path:
    description: junit.xml, from the workspace
    value: ${{ steps.gpureport.outputs.junit-path }}
  summary-path:
    description: summary.md, from the workspace
    value: ${{ steps.gpureport.outputs.summary-path }}
  json-path:
    description: report.json, from the workspace
    value: ${{ steps.gpureport.outputs.json-path }}
  html-path:
    description: report.html, from the workspace
    value: ${{ steps.gpureport.outputs.html-path }}
  sarif-path:
    description: gpureport.sarif for code scanning, from the workspace
    value: ${{ steps.gpureport.outputs.sarif-path }}
  capture-path:
    description: The folder of the capture, from the workspace
    value: ${{ steps.gpureport.outputs.capture-path }}

# Composite, because a "using: docker" action cannot be given a GPU or a user.
runs:
  using: composite
  steps:
    - id: gpureport
      name: gpureport
      shell: bash
      env:
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_CAPTURE: ${{ inputs.capture }}
        INPUT_CAPTURE_ARGS: ${{ inputs.capture-args }}
        INPUT_CAPTURE_DIRECTORY: ${{ inputs.capture-directory }}
        INPUT_CAPTURE_OUT: ${{ inputs.capture-out }}
        INPUT_CHECK: ${{ inputs.check }}
        INPUT_ACCEPTED: ${{ inputs.accepted }}
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_REUSE: ${{ inputs.reuse }}
        INPUT_OUT: ${{ inputs.out }}
        INPUT_FILTER: ${{ inputs.filter }}
        INPUT_ADAPTER: ${{ inputs.adapter }}
        INPUT_REQUIRE: ${{ inputs.require }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_SEED: ${{ inputs.seed }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_BUDGET: ${{ inputs.budget }}
        INPUT_JOBS: ${{ inputs.jobs }}
        INPUT_QUICK: ${{ inputs.quick }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_MACHINE: ${{ inputs.machine }}
        INPUT_BENCH: ${{ inputs.bench }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_THRESHOLD: ${{ inputs.threshold }}
        INPUT_DURATION: ${{ inputs.duration }}
        INPUT_MERGE: ${{ inputs.merge }}
        INPUT_PACKAGES: ${{ inputs.packages }}
        INPUT_FAIL_ON_ERROR: ${{ inputs.fail-on-error }}
        INPUT_IMAGE: ${{ inputs.image }}
        INPUT_REGISTRY: ${{ inputs.registry }}
        INPUT_CONTAINER: ${{ inputs.container }}
      # Python imports from its working folder, so leave the user's. With exec, a cancellation reaches the launcher.
      run: |
        cd "$GITHUB_ACTION_PATH"
        for python in python3 python python3.11 /usr/bin/python3; do
          if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
            exec "$python" -B -m gpureport.github.launch
          fi
        done
        problem="gpureport needs Python 3.10 or later on the runner: run actions/setup-python first"
        echo "::error::$problem"
        echo "$problem" >> "$GITHUB_STEP_SUMMARY"
        printf '%s\n' verdict=error warnings=0 >> "$GITHUB_OUTPUT"
        exit 2
