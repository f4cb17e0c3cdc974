/* An ordinary program that calls BLAS. It prints the median time of dgemm, and checks the result.
 * Usage: dgemm [N] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *,
            const double *, const int *, const double *, const int *, const double *, double *,
            const int *);

enum { WARM_UPS = 2, ROUNDS = 5 };

static double *random_numbers(size_t count) {
    double *numbers = malloc(count * sizeof *numbers);
    if (!numbers) abort();
    for (size_t i = 0; i < count; i++) numbers[i] = 2 * drand48() - 1;
    return numbers;
}

static double *times(const double *matrix, const double *vector, size_t n) {
    double *result = calloc(n, sizeof *result);
    if (!result) abort();
    for (size_t j = 0; j < n; j++)
        for (size_t i = 0; i < n; i++) result[i] += matrix[i + j * n] * vector[j];
    return result;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int count, char **arguments) {
    const int n = count > 1 ? atoi(arguments[1]) : 8192;
    const size_t elements = (size_t)n * n;
    const double one = 1, zero = 0;
    double *a = random_numbers(elements), *b = random_numbers(elements), *c = random_numbers(elements);
    double seconds[WARM_UPS + ROUNDS];
    for (int round = 0; round < WARM_UPS + ROUNDS; round++) {
        double start = now();
        dgemm_("N", "N", &n, &n, &n, &one, a, &n, b, &n, &zero, c, &n);
        seconds[round] = now() - start;
    }
    qsort(seconds + WARM_UPS, ROUNDS, sizeof *seconds, ascending);

    double *x = random_numbers(n), *got = times(c, x, n), *wanted = times(a, times(b, x, n), n);
    double error = 0, size = 0;
    for (int i = 0; i < n; i++) error += pow(got[i] - wanted[i], 2), size += pow(wanted[i], 2);
    error = sqrt(error / size);
    printf("n = %d: %.1f ms, the first call %.0f ms, error %.1e\n", n,
           1e3 * seconds[WARM_UPS + ROUNDS / 2], 1e3 * seconds[0], error);
    return !(error < 1e-13);
}
