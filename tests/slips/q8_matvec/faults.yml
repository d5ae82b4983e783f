unsigned-bytes:
  old: bitcast<vec4i>(raised)
  new: raised
big-endian:
  old: 24u, 16u, 8u, 0u
  new: 0u, 8u, 16u, 24u
keeps-last-block:
  old: sum += inner
  new: sum = inner
