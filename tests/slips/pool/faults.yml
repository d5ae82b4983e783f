zero:
  old: -3.4e38
  new: '0.0'
stride-one:
  old: 2u * id.xy
  new: id.xy
diagonal:
  old: vec2u(dx, dy)
  new: vec2u(dx, dx)
edge:
  old: size - 1u)
  new: size - 2u)
