// One pass over memory for what takes torch several. operations.py says what each computes.
// It is compiled with T defined as float or Bf16. All tensors are contiguous.
#include <cmath>
#include <vector>

#include "kernels.h"

static float inverse_rms(const T* x, long width, float eps) {
  Vec squares = {};
  FOR_LANES(at, left, width) squares += load(x + at, left) * load(x + at, left);
  return 1 / std::sqrt(sum(squares) / width + eps);
}

static Vec sigmoid(Vec x) { return 1 / (1 + exponential(limited(-x))); }

extern "C" {

void norm(T* out, const T* x, const T* weight, long rows, long width, double eps) {
  FOR_ROWS(row, rows, width) {
    long start = row * width;
    float scale = inverse_rms(x + start, width, eps);
    FOR_LANES(at, left, width)
      store(out + start + at, load(x + start + at, left) * scale * load(weight + at, left), left);
  }
}

void norm_backward(T* out, const T* grad, const T* x, const T* weight, long rows, long width,
                   double eps) {
  FOR_ROWS(row, rows, width) {
    const T *own = x + row * width, *of_own = grad + row * width;
    float scale = inverse_rms(own, width, eps);
    Vec products = {};
    FOR_LANES(at, left, width)
      products += load(of_own + at, left) * load(weight + at, left) * load(own + at, left);
    float along = sum(products) * scale * scale / width;
    FOR_LANES(at, left, width) {
      Vec weighted = load(of_own + at, left) * load(weight + at, left);
      store(out + row * width + at, (weighted - load(own + at, left) * along) * scale, left);
    }
  }
}

void rotate(T* out, const T* x, const T* cosines, const T* sines, long rows, long heads,
            long width, double direction) {
  FOR_ROWS(row, rows, heads * width) FOR_LANES(at, left, width / 2) {
    Vec cosine = load(cosines + row * width + at, left);
    Vec sine = load(sines + row * width + at, left) * (float)direction;
    for (long head = 0; head < heads; head++) {
      long low = (row * heads + head) * width + at, high = low + width / 2;
      Vec one = load(x + low, left), other = load(x + high, left);
      store(out + low, one * cosine - other * sine, left);
      store(out + high, other * cosine + one * sine, left);
    }
  }
}

void gate(T* out, const T* gates, const T* values, long count) {
  FOR_ROWS(part, vectors(count), LANES) {
    long at = part * LANES, left = count - at;
    Vec x = load(gates + at, left);
    store(out + at, x * sigmoid(x) * load(values + at, left), left);
  }
}

void gate_backward(T* of_gates, T* of_values, const T* grad, const T* gates, const T* values,
                   long count) {
  FOR_ROWS(part, vectors(count), LANES) {
    long at = part * LANES, left = count - at;
    Vec x = load(gates + at, left), open = sigmoid(x), passed = load(grad + at, left) * open;
    store(of_gates + at, passed * (1 + x * (1 - open)) * load(values + at, left), left);
    store(of_values + at, passed * x, left);
  }
}

// For each row: the largest scaled logit, the log of the total below it, and the entropy.
void summarize(float* out, const T* logits, long rows, long width, double scale) {
  FOR_ROWS(row, rows, width) {
    auto scaled = [&](long at, long left) {
      return padded(load(logits + row * width + at, left) * (float)scale, left, -INFINITY);
    };
    Vec tops = scaled(0, width), totals = {}, moments = {};
    FOR_LANES(at, left, width) tops = larger(tops, scaled(at, left));
    float top = largest(tops);
    FOR_LANES(at, left, width) {
      Vec below = limited(scaled(at, left) - top), weight = exponential(below);
      totals += weight;
      moments += weight * below;
    }
    out[3 * row] = top;
    out[3 * row + 1] = std::log(sum(totals));
    out[3 * row + 2] = out[3 * row + 1] - sum(moments) / sum(totals);
  }
}

void summarize_backward(T* out, const T* logits, const float* summary, const float* of_entropy,
                        const float* of_picked, const long* bounds, const long* columns, long rows,
                        long width, double scale) {
#pragma omp parallel
  {
    std::vector<Vec> grad(vectors(width));  // in float32: a pick may nearly cancel its chance
#pragma omp for
    for (long row = 0; row < rows; row++) {
      const float* own = summary + 3 * row;
      float picked = 0;
      for (long i = bounds[row]; i < bounds[row + 1]; i++) picked += of_picked[i];
      FOR_LANES(at, left, width) {
        Vec logprob = limited(load(logits + row * width + at, left) * (float)scale - own[0] - own[1]);
        grad[at / LANES] = -exponential(logprob) * (picked + of_entropy[row] * (logprob + own[2]));
      }
      for (long i = bounds[row]; i < bounds[row + 1]; i++)
        grad[columns[i] / LANES][columns[i] % LANES] += of_picked[i];
      FOR_LANES(at, left, width)
        store(out + row * width + at, grad[at / LANES] * (float)scale, left);
    }
  }
}
}
