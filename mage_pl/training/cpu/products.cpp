// Matrix products by AVX-512's dot product of bfloat16 pairs. See products.py.
// Other CPUs, and those with AMX, which is faster still, get none of this and are left to oneDNN.
#if defined(__AVX512BF16__) && !defined(__AMX_BF16__)
#include <immintrin.h>

#include <algorithm>

#include "vectors.h"

namespace {

constexpr long ROWS = 8, PARTS = 3, PANEL = PARTS * LANES;  // a tile, which fills the registers
constexpr long BLOCK = 128;                                 // rows that stay in the second cache
constexpr long STEP = PARTS * sizeof(Bits), AHEAD = 8192;   // bytes

// A panel has PARTS vectors for each pair of inputs. What is needed later is fetched from `next` on.
template <int COUNT>
void tile(Bf16* out, const uint32_t* x, const Bits* panel, long pairs, long outputs, long left,
          const char* next, long stride) {
  Vec totals[COUNT][PARTS] = {};
  for (long pair = 0; pair < pairs; pair++, panel += PARTS, next += stride) {
    for (long line = 0; line < (stride > 64 ? PARTS : 1); line++)
      __builtin_prefetch(next + 64 * line, 0, 2);
#pragma GCC unroll 8
    for (int row = 0; row < COUNT; row++) {
      auto both = (__m512bh)(Bits{} + x[row * pairs + pair]);
#pragma GCC unroll 4
      for (int part = 0; part < PARTS; part++)
        totals[row][part] = _mm512_dpbf16_ps(totals[row][part], both, (__m512bh)panel[part]);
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
extern "C" void lay_out(Bits* panels, const Bf16* matrix, long pairs, long outputs) {
  FOR_ROWS(pair, pairs, outputs) {
    const Bf16* row = matrix + 2 * pair * outputs;
    for (long at = 0; at < (outputs + PANEL - 1) / PANEL * PANEL; at += LANES) {
      long left = std::max(outputs - at, 0L);
      panels[(at / PANEL * pairs + pair) * PARTS + at % PANEL / LANES] =
          (Bits)load(row + at, left) >> 16 | (Bits)load(row + outputs + at, left);
    }
  }
}

extern "C" void product(Bf16* out, const uint32_t* x, const Bits* panels, long rows, long pairs,
                        long outputs) {
#pragma omp parallel
  for (long first = 0; first < rows; first += BLOCK) {
    long last = std::min(rows, first + BLOCK), passes = (last - first + ROWS - 1) / ROWS;
#pragma omp for schedule(static) nowait
    for (long column = 0; column < outputs; column += PANEL) {
      const Bits* panel = panels + column / LANES * pairs;
      // The passes over this panel share the fetching of the next.
      const char* next = (const char*)panel + (passes > 1 ? STEP * pairs : AHEAD);
      for (long row = first; row < last; row += ROWS, next += STEP / passes * pairs)
        TILES[std::min(last - row, ROWS) - 1](out + row * outputs + column, x + row * pairs, panel,
                                              pairs, outputs, outputs - column, next, STEP / passes);
    }
  }
}
#endif
