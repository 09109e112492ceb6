/* Bad arguments, failed allocations and many threads, for two libraries in one program. */
#undef NDEBUG
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "allocations.h"
#include "ragged.h"
#include "stream.h"

static const int64_t tokens[300] = {1, 2, 3, 9}, outside[] = {10}, sizes[] = {3, 500, 0, 40, 7};
static const double gain = 0.5;

static float total(stream_model *model, int64_t count)
{
    stream_outputs outputs;
    assert(stream_run(model, tokens, count, &gain, &outputs) == STREAM_OK);
    assert(outputs.output_0_dim0 == count && !*stream_error(model));
    return *outputs.output_1;
}

static void bad_arguments(stream_model *model)
{
    stream_outputs outputs;
    stream_tensor state, given[2] = {{tokens, 99, tokens}, {&gain, 0, NULL}}, taken[2];
    assert(stream_run(NULL, tokens, 4, &gain, &outputs) == STREAM_MISUSED);
    assert(stream_run(model, tokens, 4, &gain, NULL) == STREAM_MISUSED);
    assert(stream_run(model, NULL, 4, &gain, &outputs) == STREAM_MISUSED);
    assert(stream_run(model, tokens, -1, &gain, &outputs) == STREAM_BAD_SHAPE);
    assert(stream_run(model, tokens, INT64_MAX, &gain, &outputs) == STREAM_BAD_SHAPE);
    assert(stream_run(model, outside, 1, &gain, &outputs) == STREAM_OUT_OF_RANGE);
    assert(strstr(stream_error(model), "index 10 is out of range"));
    assert(stream_run_tensors(model, given, taken) == STREAM_BAD_SHAPE);
    given[0].rank = 2;
    assert(stream_run_tensors(model, given, taken) == STREAM_BAD_SHAPE);
    assert(stream_get_state(model, STREAM_STATES, &state) == STREAM_OUT_OF_RANGE);
    assert(stream_get_state(model, 0, NULL) == STREAM_MISUSED);
    assert(stream_set_state(model, 0, given) == STREAM_BAD_SHAPE);
    assert(!strcmp(stream_error(model), "state 0 must have the shape [1, 1, 24], but it has [1, 2]"));
    assert(stream_set_threads(model, -3) == STREAM_OUT_OF_RANGE && strstr(stream_error(model), "-3"));
    assert(stream_clone(model, NULL) == STREAM_MISUSED && stream_create(NULL) == STREAM_MISUSED);
    assert(stream_get_generator(model, NULL) == STREAM_MISUSED);
    assert(stream_seed(NULL, 1) == STREAM_MISUSED && stream_trim(NULL) == STREAM_MISUSED);
    stream_destroy(NULL);
}

static void failed_allocations(float first)
{
    for (long number = 0, status = 1; status; number++) {
        stream_model *model, *copy = NULL;
        ragged_model *other = NULL;
        stream_outputs outputs;
        ragged_outputs pieces;
        failing = allocations + number;
        if (!(status = stream_create(&model))) status = stream_clone(model, &copy);
        if (!status) status = stream_run(copy, tokens, 4, &gain, &outputs);
        if (!status) status = ragged_create(&other);
        if (!status) status = ragged_run(other, sizes, 5, &pieces);
        status |= failing < allocations && !status ? -1 : 0; /* One that could be done without. */
        failing = -1;
        assert(status <= 0 || status == STREAM_NO_MEMORY);
        assert(!model || total(model, 4) == first);
        stream_destroy(model), stream_destroy(copy), ragged_destroy(other);
    }
}

static void *serve(void *given)
{
    stream_model *model = (stream_model *)given;
    ragged_model *other;
    ragged_outputs pieces;
    assert(ragged_create(&other) == RAGGED_OK && ragged_run(other, sizes, 5, &pieces) == RAGGED_OK);
    const float first = total(model, 300);
    const long before = allocations;
    for (int round = 0; round < 50; round++) {
        total(model, 1 + round * 6);
        assert(stream_reset(model) == STREAM_OK && total(model, 300) == first);
        assert(ragged_run(other, sizes, 5 - round % 4, &pieces) == RAGGED_OK);
    }
    assert(allocations == before);
    ragged_destroy(other), stream_destroy(model);
    return NULL;
}

int main(void)
{
    stream_model *model, *copy;
    stream_tensor state;
    pthread_t threads[8];
    assert(stream_create(&model) == STREAM_OK);
    bad_arguments(model);
    const float first = total(model, 4);
    assert(stream_create(&copy) == STREAM_OK && stream_get_state(model, 0, &state) == STREAM_OK);
    assert(stream_set_state(copy, 0, &state) == STREAM_OK && total(copy, 4) == total(model, 4));
    stream_destroy(copy);
    failed_allocations(first);
    assert(stream_reset(model) == STREAM_OK);
    for (int k = 0; k < 8; k++) {
        assert(stream_clone(model, &copy) == STREAM_OK);
        assert(!pthread_create(&threads[k], NULL, serve, copy));
    }
    stream_destroy(model);
    for (int k = 0; k < 8; k++) pthread_join(threads[k], NULL);
    printf("%.9g\n", first);
}
