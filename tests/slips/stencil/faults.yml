negative-remainder:
  old: (i % n + n) % n
  new: i % n
clamps:
  old: (i % n + n) % n
  new: clamp(i, 0, n - 1)
last-tap:
  old: k <= 1
  new: k < 1
mirrored:
  old: i + k)
  new: i - k)
mistyped-tap:
  old: '0.125'
  new: '0.152'
