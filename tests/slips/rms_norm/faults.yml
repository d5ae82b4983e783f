sum-for-mean:
  old: sums[0] / f32(p.cols)
  new: sums[0]
no-eps:
  old: mean + p.eps
  new: mean
stops-at-two:
  old: step > 0u
  new: step > 1u
overwrites:
  old: sum += v * v
  new: sum = v * v
weight-of-lane:
  old: weight[i]
  new: weight[lane]
first-row:
  old: let v = x[row + i]
  new: let v = x[i]
divides-by-lanes:
  old: f32(p.cols);
  new: 32.0;
