gamma:
  old: '2.4'
  new: '2.2'
bgr:
  old: texel.rgb
  new: texel.bgr
old-weights:
  old: 0.2126, 0.7152, 0.0722
  new: 0.299, 0.587, 0.114
no-toe:
  old: select(curved, c / 12.92, c <= vec3f(0.04045))
  new: curved
knee:
  old: '0.04045'
  new: '0.4045'
