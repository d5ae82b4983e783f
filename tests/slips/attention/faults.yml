unscaled:
  old: sum * inverseSqrt(f32(p.d))
  new: sum
not-causal:
  old: j <= id.x
  new: j < p.n
no-fade:
  old: mixed * fade +
  new: mixed +
transposed-key:
  old: k[j * p.d + c]
  new: k[c * p.n + j]
swapped:
  old: score(id.x, j)
  new: score(j, id.x)
