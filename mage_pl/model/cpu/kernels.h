// What the kernels' files share. The compiler checks each definition against its declaration here.
#include "vectors.h"

// Whether products.cpp is built. Other CPUs are left to oneDNN, as is bfloat16 on those that lack
// its dot product, or that have AMX, which is faster still.
#if defined(__AVX512F__) && (T_BYTES == 4 || defined(__AVX512BF16__) && !defined(__AMX_BF16__))
#define HAS_PRODUCTS 1
#endif

extern "C" {
void norm(T* out, const T* x, const T* weight, long rows, long width, double eps);
void rotate(T* out, const T* x, const T* cosines, const T* sines, long rows, long heads,
            long width, double direction);
void gate(T* out, const T* gates, const T* values, long count);
void paths(T* out, const T* queries, const T* keys, const T* values, const long* bounds,
           const long* nodes, long rows, long heads, long sharing, long width, double scale);
void product(T* out, const uint32_t* x, const Bits* panels, long rows, long words, long outputs);
}
