#if OP == sum
#define COMBINE(a, b) ((a) + (b))
#define IDENTITY 0.0
#elif OP == max
#define COMBINE(a, b) max(a, b)
#define IDENTITY -3.4e38
#else
#error OP must be sum or max
#endif
