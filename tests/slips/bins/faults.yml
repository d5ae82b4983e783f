truncates:
  old: floor(x[id.x] * 4.0)
  new: x[id.x] * 4.0
six:
  old: 0, 7)
  new: 0, 6)
unsigned:
  old: clamp(cell + 4, 0, 7)
  new: min(u32(cell + 4), 7u)
