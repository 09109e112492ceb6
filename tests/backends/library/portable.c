/* Streams a clip through tests/support/portable.py's model on any system, and prints the outputs. */
#undef NDEBUG
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <pthread.h>
#endif

#include "net.h"

#undef far
enum { STEPS = 300, CALLERS = 3 };
static int64_t tokens[STEPS];
static float *points; /* On the heap, where Android tags addresses. */

typedef struct {
    net_model *model;
    float results[4 * STEPS + 64];
    size_t count;
} stream;

static void keep(stream *own, const float *values, int64_t count)
{
    if (count) memcpy(own->results + own->count, values, (size_t)count * sizeof *values);
    own->count += (size_t)count;
}

static void feed(stream *own, int start, int stop)
{
    const int64_t outside[] = {10};
    net_outputs out;
    assert(net_run(own->model, outside, 1, points, 3, &out) == NET_OUT_OF_RANGE);
    assert(strstr(net_error(own->model), "index 10 is out of range"));
    assert(net_run(own->model, tokens, -1, points, 3, &out) == NET_BAD_SHAPE);
    assert(net_run(own->model, NULL, 1, points, 3, &out) == NET_MISUSED);
    assert(net_run(own->model, tokens + start, stop - start, points, 3, &out) == NET_OK);
    keep(own, out.y, 4 * out.y_dim0);
}

#ifdef _WIN32
static DWORD WINAPI finish(void *given)
#else
static void *finish(void *given)
#endif
{
    stream *own = (stream *)given;
    net_outputs out;
    feed(own, 7, 7), feed(own, 7, STEPS);
    assert(net_flush(own->model, &out) == NET_OK);
    keep(own, out.y, 4 * out.y_dim0), keep(own, out.far, out.far_dim0);
    assert(net_trim(own->model) == NET_OK);
    net_destroy(own->model);
    return 0;
}

int main(void)
{
    static stream first, others[CALLERS];
#ifdef _WIN32
    HANDLE threads[CALLERS];
#else
    pthread_t threads[CALLERS];
#endif
    assert((points = (float *)malloc(3 * sizeof *points)));
    points[0] = 0.1f, points[1] = 0.4f, points[2] = 0.9f;
    for (int k = 0; k < STEPS; k++) tokens[k] = k * 7 % 10;
    assert(NET_DELAY == 1 && net_create(&first.model) == NET_OK);
    assert(net_set_threads(first.model, 2) == NET_OK);
    feed(&first, 0, 7);
    for (int k = 0; k < CALLERS; k++) {
        others[k] = first;
        assert(net_clone(first.model, &others[k].model) == NET_OK);
        assert(net_set_threads(others[k].model, 2) == NET_OK);
#ifdef _WIN32
        assert((threads[k] = CreateThread(NULL, 0, finish, &others[k], 0, NULL)));
#else
        assert(!pthread_create(&threads[k], NULL, finish, &others[k]));
#endif
    }
    finish(&first);
    for (int k = 0; k < CALLERS; k++) {
#ifdef _WIN32
        WaitForSingleObject(threads[k], INFINITE);
#else
        pthread_join(threads[k], NULL);
#endif
        assert(!memcmp(others[k].results, first.results, sizeof first.results));
    }
    for (size_t k = 0; k < first.count; k++) printf("%.9g\n", first.results[k]);
    return 0;
}
