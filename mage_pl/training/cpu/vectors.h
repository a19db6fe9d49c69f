// Sixteen floats at a time, in GCC's portable vectors, read from float32 or bfloat16.
#include <cstdint>
#include <cstring>
#include <initializer_list>

constexpr long LANES = 16;
using Bf16 = uint16_t;
using Vec = float __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));
using Bits = uint32_t __attribute__((vector_size(64)));
using Halves = uint16_t __attribute__((vector_size(32)));

constexpr Ints LANE = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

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
  return (Vec)(__builtin_convertvector(read<Halves>(from, left), Bits) << 16);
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
  for (int step : {8, 4, 2, 1}) values += __builtin_shuffle(values, LANE ^ step);
  return values[0];
}

inline Vec larger(Vec one, Vec other) { return one < other ? other : one; }

inline float largest(Vec values) {
  for (int step : {8, 4, 2, 1}) values = larger(values, __builtin_shuffle(values, LANE ^ step));
  return values[0];
}

// Each lane is the sum of one of the sixteen vectors, which are overwritten.
inline Vec sums(Vec* parts) {
  for (int count : {8, 4, 2, 1})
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
