- id: gpureport-lint
  name: gpureport lint
  description: Says whether Chrome compiles each shader, and whether it fits the browser limits. It needs no GPU driver
  entry: gpureport lint
  language: python
  files: \.w[ge]sl$
  require_serial: true # starting takes longer than linting
