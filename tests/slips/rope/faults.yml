sign:
  old: a * c - b * s
  new: a * c + b * s
whole-width:
  old: / f32(p.half))
  new: / f32(2u * p.half))
neighbour:
  old: x[at + p.half];
  new: x[at + 1u];
from-one:
  old: f32(row) *
  new: f32(row + 1u) *
whole-division:
  old: -f32(pair) / f32(p.half)
  new: -f32(pair / p.half)
