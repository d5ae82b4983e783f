pads-with-zero:
  old: var key = 3.4e38;
  new: var key = 0.0;
no-last-merge:
  old: size <= WIDTH
  new: size < WIDTH
direction-by-gap:
  old: (lane & size)
  new: (lane & gap)
