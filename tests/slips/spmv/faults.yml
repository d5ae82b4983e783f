never-reset:
  old: "sum = 0.0;\n        for (var i"
  new: for (var i
fma-order:
  old: fma(values[i], x[columns[i]], sum)
  new: fma(values[i], sum, x[columns[i]])
