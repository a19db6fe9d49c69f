// Whether products.cpp is built. Other CPUs are left to oneDNN, as is bfloat16 on those that lack
// its dot product, or that have AMX, which is faster still.
#if defined(__AVX512F__) && (T_BYTES == 4 || defined(__AVX512BF16__) && !defined(__AMX_BF16__))
#define HAS_PRODUCTS 1
#endif
