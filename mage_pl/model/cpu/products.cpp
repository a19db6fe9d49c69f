// Matrix products with AVX-512, by words of four bytes: a float, or two bfloat16. See products.py.
#include "kernels.h"

#if HAS_PRODUCTS
#include <immintrin.h>

#include <algorithm>

namespace {

constexpr long ROWS = 8, PARTS = 3, PANEL = PARTS * LANES;  // a tile, which fills the registers
constexpr long BLOCK = 128;                                 // rows that stay in the second cache
constexpr long STEP = PARTS * sizeof(Bits), AHEAD = 8192;   // bytes

#if T_BYTES == 4
Vec plus(Vec total, Bits x, Bits weights) { return total + (Vec)x * (Vec)weights; }
Bits packed(const T* row, long, long left) { return (Bits)load(row, left); }
#else
Vec plus(Vec total, Bits x, Bits weights) {
  return _mm512_dpbf16_ps(total, (__m512bh)x, (__m512bh)weights);
}
Bits packed(const T* row, long outputs, long left) {
  return (Bits)load(row, left) >> 16 | (Bits)load(row + outputs, left);
}
#endif

// A panel has PARTS vectors for each word of inputs. What is needed later is fetched from `next` on.
template <int COUNT>
void tile(T* out, const uint32_t* x, const Bits* panel, long words, long outputs, long left,
          const char* next, long stride) {
  Vec totals[COUNT][PARTS] = {};
  for (long word = 0; word < words; word++, panel += PARTS, next += stride) {
    for (long line = 0; line < (stride > 64 ? PARTS : 1); line++)
      __builtin_prefetch(next + 64 * line, 0, 2);
#pragma GCC unroll 8
    for (int row = 0; row < COUNT; row++) {
      Bits inputs = Bits{} + x[row * words + word];
#pragma GCC unroll 4
      for (int part = 0; part < PARTS; part++)
        totals[row][part] = plus(totals[row][part], inputs, panel[part]);
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < COUNT; row++)
#pragma GCC unroll 4
    for (int part = 0; part < PARTS; part++)
      store(out + row * outputs + part * LANES, totals[row][part], left - part * LANES);
}

constexpr decltype(&tile<1>) TILES[] = {tile<1>, tile<2>, tile<3>, tile<4>,
                                        tile<5>, tile<6>, tile<7>, tile<8>};

}  // namespace

// Lays out a matrix that has a row for each input.
extern "C" void lay_out(Bits* panels, const T* matrix, long words, long outputs) {
  FOR_ROWS(word, words, outputs) {
    const T* row = matrix + 4 / T_BYTES * word * outputs;
    for (long at = 0; at < (outputs + PANEL - 1) / PANEL * PANEL; at += LANES) {
      long left = std::max(outputs - at, 0L);
      panels[(at / PANEL * words + word) * PARTS + at % PANEL / LANES] = packed(row + at, outputs, left);
    }
  }
}

extern "C" void product(T* out, const uint32_t* x, const Bits* panels, long rows, long words,
                        long outputs) {
#pragma omp parallel
  for (long first = 0; first < rows; first += BLOCK) {
    long last = std::min(rows, first + BLOCK), passes = (last - first + ROWS - 1) / ROWS;
#pragma omp for schedule(static) nowait
    for (long column = 0; column < outputs; column += PANEL) {
      const Bits* panel = panels + column / LANES * words;
      // The passes over this panel share the fetching of the next.
      const char* next = (const char*)panel + (passes > 1 ? STEP * words : AHEAD);
      for (long row = first; row < last; row += ROWS, next += STEP / passes * words)
        TILES[std::min(last - row, ROWS) - 1](out + row * outputs + column, x + row * words, panel,
                                              words, outputs, outputs - column, next, STEP / passes);
    }
  }
}
#endif
