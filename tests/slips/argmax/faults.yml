starts-at-zero:
  old: best = x[id.x * size.y];
  new: best = 0.0;
forgets-best:
  old: best = v;
  new: ''
skips-second:
  old: i = 1u
  new: i = 2u
by-magnitude:
  old: v > best
  new: abs(v) > best
