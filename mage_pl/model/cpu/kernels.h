// Portable vectors of floats, as wide as the CPU has them, and the kernels that files share.
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <utility>

#if defined(__AVX512F__)
constexpr int LANES = 16;
#elif defined(__AVX2__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif
using Bf16 = uint16_t;
using Vec = float __attribute__((vector_size(4 * LANES)));
using Ints = int32_t __attribute__((vector_size(4 * LANES)));
using Bits = uint32_t __attribute__((vector_size(4 * LANES)));
using Halves = uint16_t __attribute__((vector_size(2 * LANES)));

template <int... N>
constexpr Ints numbered(std::integer_sequence<int, N...>) { return Ints{N...}; }
constexpr Ints LANE = numbered(std::make_integer_sequence<int, LANES>());

inline long vectors(long count) { return (count + LANES - 1) / LANES; }

// `left` is how many values remain. Lanes past them read as 0, and are not written.
template <class V, class Item>
inline V read(const Item* from, long left) {
  V values = {};
  if (__builtin_expect(left >= LANES, 1)) {
    memcpy(&values, from, sizeof values);
    return values;
  }
  Item some[LANES] = {};
  memcpy(some, from, left * sizeof(Item));
  memcpy(&values, some, sizeof values);
  return values;
}

template <class V, class Item>
inline void write(Item* to, V values, long left) {
  if (__builtin_expect(left >= LANES, 1)) {
    memcpy(to, &values, sizeof values);
  } else {
    for (long lane = 0; lane < left; lane++) to[lane] = values[lane];
  }
}

inline Vec load(const float* from, long left) { return read<Vec>(from, left); }

inline Vec load(const Bf16* from, long left) {
  Halves halves = read<Halves>(from, left);
#if defined(__AVX512F__)  // GCC would convert it in two pieces
  Bits bits;
  asm("vpmovzxwd %1, %0" : "=v"(bits) : "vm"(halves));
#else
  Bits bits = __builtin_convertvector(halves, Bits);
#endif
  return (Vec)(bits << 16);
}

inline void store(float* to, Vec values, long left) { write(to, values, left); }

inline void store(Bf16* to, Vec values, long left) {
  Bits bits = (Bits)values, rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  write(to, __builtin_convertvector(values == values ? rounded : 0x7fc0, Halves), left);
}

inline Vec padded(Vec values, long left, float filler) {
  return left >= LANES ? values : LANE < (int32_t)left ? values : filler;
}

inline float sum(Vec values) {
  for (int step = LANES / 2; step; step /= 2) values += __builtin_shuffle(values, LANE ^ step);
  return values[0];
}

inline Vec larger(Vec one, Vec other) { return one < other ? other : one; }

inline float largest(Vec values) {
  for (int step = LANES / 2; step; step /= 2)
    values = larger(values, __builtin_shuffle(values, LANE ^ step));
  return values[0];
}

// Each lane is the sum of one of LANES vectors, which are overwritten.
inline Vec sums(Vec* parts) {
#pragma GCC unroll 4
  for (int count = LANES / 2; count; count /= 2)
    for (int i = 0; i < count; i++)
      parts[i] = __builtin_shuffle(parts[2 * i], parts[2 * i + 1], LANE * 2) +
                 __builtin_shuffle(parts[2 * i], parts[2 * i + 1], LANE * 2 + 1);
  return parts[0];
}

// Beyond this, an exponential changes no sum, and its products would be slow denormals.
constexpr float EXP_LIMIT = 50;

inline Vec limited(Vec x) { return x < -EXP_LIMIT ? -EXP_LIMIT : x > EXP_LIMIT ? EXP_LIMIT : x; }

// 2^n e^r, with Taylor's series for the small r. It takes `limited` values, and keeps a NaN.
inline Vec exponential(Vec x) {
  constexpr float ROUNDER = 12582912;  // adding 1.5 * 2^23 leaves n in the lowest bits
  Vec shifted = x * 1.442695041f + ROUNDER, n = shifted - ROUNDER;
  Vec r = x - n * 0.693359375f + n * 2.12194440e-4f, series = r * (1.f / 720) + 1.f / 120;
  for (float term : {1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f}) series = series * r + term;
  return series * (Vec)(((Bits)shifted + 127) << 23);
}

#define PRAGMA(text) _Pragma(#text)
#define FOR_ROWS(row, rows, work) \
  PRAGMA(omp parallel for if ((rows) * (work) > 16384)) for (long row = 0; row < (rows); row++)
#define FOR_LANES(at, left, count) \
  for (long at = 0, left = (count); left > 0; at += LANES, left -= LANES)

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
