// Attention over a token tree, with keys and values read in place, by node. See tree_attention.py.
// It is compiled with T defined as float or Bf16. `heads` counts those of the keys, and `sharing`
// the query heads that read each.
#include <omp.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels.h"

// The cache's rows for the next LANES nodes of a path; the last node fills any spare place.
static void fetch(Vec* to, const T* cache, const long* nodes, long count, long stride, long width) {
  for (long lane = 0; lane < LANES; lane++) {
    const T* row = cache + nodes[std::min(lane, count - 1)] * stride;
    const T* ahead = cache + nodes[std::min(lane + LANES, count - 1)] * stride;
    FOR_LANES(at, left, width) {
      __builtin_prefetch(ahead + at, 0, 2);
      to[at + lane] = load(row + at, left);
    }
  }
}

extern "C" void paths(T* out, const T* queries, const T* keys, const T* values, const long* bounds,
                      const long* nodes, long rows, long heads, long sharing, long width,
                      double scale) {
#pragma omp parallel for schedule(dynamic, heads)
  for (long task = 0; task < rows * heads; task++) {
    long row = task / heads, length = bounds[row + 1] - bounds[row], column = task % heads * width;
    long parts = vectors(width), blocks = vectors(length);
    const long* path = nodes + bounds[row];
    std::vector<Vec> space((2 * sharing + LANES) * parts + sharing * blocks);
    Vec *query = space.data(), *mixed = query + sharing * parts, *fetched = mixed + sharing * parts;
    Vec* weights = fetched + LANES * parts;

    for (long head = 0; head < sharing; head++) FOR_LANES(at, left, width)
      query[head * parts + at / LANES] =
          load(queries + (task * sharing + head) * width + at, left) * (float)scale;
    FOR_LANES(at, left, length) {
      fetch(fetched, keys + column, path + at, left, heads * width, width);
      for (long head = 0; head < sharing; head++) {
        Vec products[LANES] = {};
        for (long part = 0; part < parts; part++)
          for (long lane = 0; lane < LANES; lane++)
            products[lane] += query[head * parts + part] * fetched[part * LANES + lane];
        weights[head * blocks + at / LANES] = padded(sums(products), left, -INFINITY);
      }
    }
    for (Vec* own = weights; own < weights + sharing * blocks; own += blocks) {
      Vec tops = own[0], totals = {};
      for (long i = 1; i < blocks; i++) tops = larger(tops, own[i]);
      float top = largest(tops);
      for (long i = 0; i < blocks; i++) totals += own[i] = exponential(limited(own[i] - top));
      float share = 1 / sum(totals);
      for (long i = 0; i < blocks; i++) own[i] *= share;
    }
    FOR_LANES(at, left, length) {
      fetch(fetched, values + column, path + at, left, heads * width, width);
      for (long head = 0; head < sharing; head++)
        for (long part = 0; part < parts; part++) {
          const float* weight = (const float*)(weights + head * blocks) + at;
          Vec total = {};
          for (long lane = 0; lane < LANES; lane++)
            total += weight[lane] * fetched[part * LANES + lane];
          mixed[head * parts + part] += total;
        }
    }
    for (long head = 0; head < sharing; head++) FOR_LANES(at, left, width)
      store(out + (task * sharing + head) * width + at, mixed[head * parts + at / LANES], left);
  }
}

namespace {

constexpr long TILE = 16;  // queries

// Rows of whole vectors. It keeps its memory from tile to tile.
struct Matrix {
  std::vector<Vec> data;
  long rows, parts;

  void shape(long height, long width) {
    rows = height, parts = vectors(width);
    data.resize(std::max<long>(data.size(), (rows + LANES) * parts));
  }
  Vec* operator[](long row) { return data.data() + row * parts; }
  float& at(long row, long column) { return ((float*)(*this)[row])[column]; }

  void take(long row, const T* from, long width, float scale = 1) {
    FOR_LANES(at, left, width) (*this)[row][at / LANES] = load(from + at, left) * scale;
  }
  void transpose(Matrix& other, long width) {
    shape(width, other.rows);
    for (long row = 0; row < width; row++)
      for (long column = 0; column < other.rows; column++) at(row, column) = other.at(column, row);
  }
};

template <int PARTS>
void multiply_columns(Matrix& out, long first, const float* left, long down, long across,
                      Matrix& right) {
  constexpr int ROWS = 4;  // a Matrix has spare rows for the last of these
  for (long row = 0; row < out.rows; row += ROWS) {
    Vec totals[ROWS][PARTS] = {};
    for (long inner = 0; inner < right.rows; inner++)
      for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < PARTS; j++)
          totals[i][j] += left[(row + i) * down + inner * across] * right[inner][first + j];
    for (int i = 0; i < ROWS; i++)
      for (int j = 0; j < PARTS; j++) out[row + i][first + j] = totals[i][j];
  }
}

// `left`, or its transpose, times `right`. The product has `rows` rows.
void multiply(Matrix& out, long rows, Matrix& left, bool transposed, Matrix& right) {
  out.shape(rows, right.parts * LANES);
  long down = transposed ? 1 : left.parts * LANES, across = transposed ? left.parts * LANES : 1;
  const float* values = (const float*)left[0];
  for (long first = 0, parts; first < right.parts; first += parts) {
    parts = std::min(right.parts - first, LANES == 16 ? 4L : 3L);  // as registers allow
    decltype(&multiply_columns<1>) kinds[] = {multiply_columns<1>, multiply_columns<2>,
                                              multiply_columns<3>, multiply_columns<4>};
    kinds[parts - 1](out, first, values, down, across, right);
  }
}

// One key head's work for TILE queries. Queries run along the vectors, so a softmax is vertical.
struct Tile {
  const long *bounds, *nodes, *seen;
  long rows, heads, sharing, width;
  float scale;
  long first, head, start, count;
  Matrix query, key, value, weights, turned, product;

  template <class Visit>
  void for_queries(Visit visit) {
    for (long own = 0; own < sharing; own++)
      for (long i = 0; i < TILE && first + i < rows; i++)
        visit(own * TILE + i, (((first + i) * heads + head) * sharing + own) * width);
  }

  void read(Matrix& to, const T* from, float factor) {
    to.shape(sharing * TILE, width);
    std::fill(to.data.begin(), to.data.end(), Vec{});
    for_queries([&](long column, long place) { to.take(column, from + place, width, factor); });
  }

  // Each query's sum of the rows of `mixed`, by `shares`.
  void write(T* to, Matrix& mixed, Matrix& shares, float factor) {
    multiply(product, sharing * TILE, shares, true, mixed);
    for_queries([&](long column, long place) {
      FOR_LANES(at, left, width) store(to + place + at, product[column][at / LANES] * factor, left);
    });
  }

  long place(long index) { return (nodes[start + index] * heads + head) * width; }

  void weigh(long task, const T* queries, const T* keys, const T* values) {
    long tile = task / heads;
    first = tile * TILE, head = task % heads, start = bounds[tile], count = bounds[tile + 1] - start;
    key.shape(count, width), value.shape(count, width);
    for (long i = 0; i < count; i++)
      key.take(i, keys + place(i), width), value.take(i, values + place(i), width);
    read(query, queries, scale);
    turned.transpose(query, width);
    multiply(weights, count, key, false, turned);
    for (long part = 0; part < weights.parts; part++) {
      Ints bit = 1 << (LANE + (int)(part * LANES % TILE));
      auto sees = [&](long i) { return (bit & (int)seen[start + i]) != 0; };
      Vec top = Vec{} - INFINITY, total = {};
      for (long i = 0; i < count; i++) top = sees(i) ? larger(top, weights[i][part]) : top;
      for (long i = 0; i < count; i++)
        total += weights[i][part] = sees(i) ? exponential(limited(weights[i][part] - top)) : 0;
      Vec share = total == 0 ? 0 : 1 / total;  // the last tile's spare queries see nothing
      for (long i = 0; i < count; i++) weights[i][part] *= share;
    }
  }

  // Adds, for each key, the sum of the queries' rows in `mixed`, by `shares`.
  void add(float* to, Matrix& mixed, Matrix& shares) {
    multiply(product, count, shares, false, mixed);
    for (long i = 0; i < count; i++) FOR_LANES(at, left, width)
      store(to + place(i) + at, load(to + place(i) + at, left) + product[i][at / LANES], left);
  }
};

}  // namespace

extern "C" void tiles(T* out, const T* queries, const T* keys, const T* values, const long* bounds,
                      const long* nodes, const long* seen, long rows, long heads, long sharing,
                      long width, double scale) {
#pragma omp parallel
  {
    Tile tile{bounds, nodes, seen, rows, heads, sharing, width, (float)scale};
#pragma omp for schedule(dynamic)
    for (long task = 0; task < (rows + TILE - 1) / TILE * heads; task++) {
      tile.weigh(task, queries, keys, values);
      tile.write(out, tile.value, tile.weights, 1);
    }
  }
}

// Each thread adds to its own zeroed part of `of_cache`: `size` floats for keys, then for values.
extern "C" void tiles_backward(T* of_queries, float* of_cache, long threads, long size,
                               const T* grad, const T* queries, const T* keys, const T* values,
                               const long* bounds, const long* nodes, const long* seen, long rows,
                               long heads, long sharing, long width, double scale) {
#pragma omp parallel num_threads(threads)
  {
    Tile tile{bounds, nodes, seen, rows, heads, sharing, width, (float)scale};
    Matrix of_mixed, of_scores;
    float* own = of_cache + omp_get_thread_num() * 2 * size;
#pragma omp for schedule(static, 1)  // a fixed order of sums, so that a run repeats
    for (long task = 0; task < (rows + TILE - 1) / TILE * heads; task++) {
      tile.weigh(task, queries, keys, values);
      tile.read(of_mixed, grad, 1);
      tile.turned.transpose(of_mixed, width);
      multiply(of_scores, tile.count, tile.value, false, tile.turned);
      for (long part = 0; part < of_scores.parts; part++) {
        Vec mean = {};
        for (long i = 0; i < tile.count; i++) mean += tile.weights[i][part] * of_scores[i][part];
        for (long i = 0; i < tile.count; i++)
          of_scores[i][part] = tile.weights[i][part] * (of_scores[i][part] - mean);
      }
      tile.write(of_queries, tile.key, of_scores, scale);
      tile.add(own, tile.query, of_scores);
      tile.add(own + size, of_mixed, tile.weights);
    }
  }
}
