lane-as-index:
  old: + i], i)
  new: + i], lane)
starts-at-zero:
  old: Pick(-2147483647, 0xffffffffu)
  new: Pick(0, 0u)
