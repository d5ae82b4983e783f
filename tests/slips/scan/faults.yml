strict:
  old: lane >= gap
  new: lane > gap
short:
  old: gap < 32u
  new: gap < 16u
wrong-total:
  old: lane == 31u
  new: lane == 30u
own-total:
  old: i < group.x
  new: i <= group.x
last-total-only:
  old: before += totals
  new: before = totals
