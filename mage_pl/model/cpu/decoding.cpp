// A whole layer for one new token on each path, as layers.py computes it. See decoding.py.
#include <algorithm>
#include <vector>

#include "kernels.h"

#if HAS_PRODUCTS
struct Layer {
  const Bits *q, *k, *v, *o, *gate, *up, *down;
  const T *input_norm, *mlp_norm, *q_norm, *k_norm;  // the last two may be null
  long width, inner, heads, sharing, head_width;
};

static void add(T* out, const T* one, const T* other, long count) {
  FOR_LANES(at, left, count) store(out + at, load(one + at, left) + load(other + at, left), left);
}

// `projected` gets the outputs of the seven linear layers, one after another.
extern "C" void decode(T* out, T* projected, T* keys, T* values, const T* hidden, const T* cosines,
                       const T* sines, const long* bounds, const long* nodes, const Layer* layer,
                       long rows, double eps, double scale) {
  const Layer& l = *layer;
  long key_width = l.heads * l.head_width, query_width = key_width * l.sharing;
  long size = rows * std::max({l.width, l.inner, query_width});
  std::vector<T> space(3 * size);
  T *x = space.data(), *query = x + size, *key = query + size;

  auto project = [&](const Bits* panels, long inputs, long outputs) {
    product(projected, (const uint32_t*)x, panels, rows, inputs * T_BYTES / 4, outputs);
    return std::exchange(projected, projected + rows * outputs);
  };
  auto place = [&](T* to, const T* from, const T* weight, long heads) {
    if (weight) norm(x, from, weight, rows * heads, l.head_width, eps);
    rotate(to, weight ? x : from, cosines, sines, rows, heads, l.head_width, 1);
  };

  norm(x, hidden, l.input_norm, rows, l.width, eps);
  const T* plain_query = project(l.q, l.width, query_width);
  const T* plain_key = project(l.k, l.width, key_width);
  const T* value = project(l.v, l.width, key_width);
  place(query, plain_query, l.q_norm, l.heads * l.sharing);
  place(key, plain_key, l.k_norm, l.heads);
  for (long row = 0; row < rows; row++) {
    long node = nodes[bounds[row + 1] - 1];
    std::copy_n(key + row * key_width, key_width, keys + node * key_width);
    std::copy_n(value + row * key_width, key_width, values + node * key_width);
  }
  paths(x, query, keys, values, bounds, nodes, rows, l.heads, l.sharing, l.head_width, scale);
  add(out, hidden, project(l.o, query_width, l.width), rows * l.width);

  norm(x, out, l.mlp_norm, rows, l.width, eps);
  const T* gates = project(l.gate, l.width, l.inner);
  gate(x, gates, project(l.up, l.width, l.inner), rows * l.inner);
  add(out, out, project(l.down, l.inner, l.width), rows * l.width);
}
#endif
