wgsl: maths.wgsl
shapes:
  function: [divide, sqrt, inverseSqrt, exp, exp2, log, log2, pow, sin, cos, tan,
             sinh, cosh, tanh, asin, acos, atan, atan2]
  type: [f32, f16]
defaults:
  type: f32
  n: 20002
  # x runs from low to high, inside the range where WGSL promises an accuracy and nothing overflows.
  high: >
    1 if function in ('asin', 'acos') else
    1.5 if function == 'tan' else
    3.14 if function in ('sin', 'cos') else
    (80 if type == 'f32' else 9) if function in ('exp', 'exp2', 'sinh', 'cosh') else
    10 if function in ('tanh', 'atan', 'atan2', 'pow') else
    1000
  low: 1 / high if function in ('divide', 'sqrt', 'inverseSqrt', 'log', 'log2', 'pow') else -high
where: >
  function in ('divide', 'sqrt', 'inverseSqrt', 'exp', 'exp2', 'log', 'log2', 'pow', 'sin', 'cos', 'tan',
               'sinh', 'cosh', 'tanh', 'asin', 'acos', 'atan', 'atan2')
defines:
  TYPE: type
  ENABLE: ('enable f16;' if type == 'f16' else '')
  FUNCTION: function
  BINARY: (function in ('divide', 'pow', 'atan2'))
inputs:
  x: {shape: [n], value: "exp(linspace(log(low), log(high), n)) if low > 0 else linspace(low, high, n)"}
  # Both signs, with magnitudes scattered over [0.25, 3].
  w: {shape: [n], value: (1 - arange(n) % 2 * 2) * (0.25 + 2.75 * fract(0.618034 * arange(n)))}
params: {n: n}
dispatch: [cdiv(n, 256)]
tolerance: spec
advisory: this driver's function is less accurate than WGSL allows
expect:
  y: >
    x / w if function == 'divide' else
    sqrt(x) if function == 'sqrt' else
    inverseSqrt(x) if function == 'inverseSqrt' else
    exp(x) if function == 'exp' else
    exp2(x) if function == 'exp2' else
    log(x) if function == 'log' else
    log2(x) if function == 'log2' else
    pow(x, w) if function == 'pow' else
    sin(x) if function == 'sin' else
    cos(x) if function == 'cos' else
    tan(x) if function == 'tan' else
    sinh(x) if function == 'sinh' else
    cosh(x) if function == 'cosh' else
    tanh(x) if function == 'tanh' else
    asin(x) if function == 'asin' else
    acos(x) if function == 'acos' else
    atan(x) if function == 'atan' else
    atan2(x, w)
