/* One epoch of the classic MLP in plain C: the same dense per-sample SGD, in float32.
 * Sizes are compile-time constants and every inner loop is contiguous, so all of them vectorise.
 * Build: cc -O3 -march=native -ffast-math -shared -fPIC mlp.c -lm */
#include <math.h>
#include <stdint.h>

enum { PIXELS = 784, HIDDEN = 128, CLASSES = 10 };

static inline float dot(const float *restrict a, const float *restrict b, int n) {
    float sum[16] = {0}, total = 0; /* separate sums hide the latency of each multiply-add */
    for (int i = 0; i < n; i += 16)
        for (int lane = 0; lane < 16; lane++) sum[lane] += a[i + lane] * b[i + lane];
    for (int lane = 0; lane < 16; lane++) total += sum[lane];
    return total;
}

static inline void add_scaled(float *restrict y, float a, const float *restrict x, int n) {
    for (int i = 0; i < n; i++) y[i] += a * x[i];
}

/* W1 is (PIXELS, HIDDEN) and W2 is (CLASSES, HIDDEN). Returns the mean loss. */
double epoch(float *restrict W1, float *restrict b1, float *restrict W2, float *restrict b2,
             const uint8_t *images, const uint8_t *labels, const int64_t *order, int n, float lr) {
    double loss = 0;
    for (int s = 0; s < n; s++) {
        const uint8_t *image = images + order[s] * PIXELS;
        int label = labels[order[s]];
        float x[PIXELS], a1[HIDDEN], d1[HIDDEN] = {0}, p[CLASSES], top = -1e30f, total = 0;

        for (int i = 0; i < PIXELS; i++) x[i] = image[i] / 255.0f;
        for (int j = 0; j < HIDDEN; j++) a1[j] = b1[j];
        for (int i = 0; i < PIXELS; i++) add_scaled(a1, x[i], W1 + i * HIDDEN, HIDDEN);
        for (int j = 0; j < HIDDEN; j++) a1[j] = a1[j] > 0 ? a1[j] : 0;
        for (int k = 0; k < CLASSES; k++) {
            p[k] = b2[k] + dot(W2 + k * HIDDEN, a1, HIDDEN);
            top = p[k] > top ? p[k] : top;
        }
        for (int k = 0; k < CLASSES; k++) total += p[k] = expf(p[k] - top);
        loss -= logf(p[label] / total);

        for (int k = 0; k < CLASSES; k++) {
            float d2 = p[k] / total - (k == label);
            add_scaled(d1, d2, W2 + k * HIDDEN, HIDDEN);
            add_scaled(W2 + k * HIDDEN, -lr * d2, a1, HIDDEN);
            b2[k] -= lr * d2;
        }
        for (int j = 0; j < HIDDEN; j++) d1[j] = a1[j] > 0 ? d1[j] : 0;
        for (int i = 0; i < PIXELS; i++) add_scaled(W1 + i * HIDDEN, -lr * x[i], d1, HIDDEN);
        add_scaled(b1, -lr, d1, HIDDEN);
    }
    return loss / n;
}
