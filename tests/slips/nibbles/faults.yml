mask:
  old: '& 15u'
  new: '& 7u'
unsigned:
  old: f32(i32(nibble) - 8)
  new: f32(nibble - 8u)
seven:
  old: '- 8)'
  new: '- 7)'
reversed:
  old: (4u * (id.x % 8u))
  new: (28u - 4u * (id.x % 8u))
block:
  old: id.x / 32u
  new: id.x / 64u
