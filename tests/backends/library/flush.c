/* A stream's flush: bad arguments, failed allocations, and none at all once it is warm. */
#undef NDEBUG
#include <assert.h>
#include <string.h>

#include "allocations.h"
#include "echo.h"
#include "tally.h"

static const float gain[] = {0.5f};
static float x[2 * 3 * 64];

/* Feeds three pieces and flushes. Returns a status, and the last step's first value. */
static int clip(echo_model *model, int64_t length, float *last)
{
    echo_outputs outputs;
    int64_t steps = 0;
    for (int call = 0; call < 4; call++) {
        const int status = call < 3 ? echo_run(model, x, 2, length, gain, &outputs)
                                    : echo_flush(model, &outputs);
        if (status) return status;
        steps += outputs.y_dim2;
    }
    assert(steps == 3 * length && outputs.y_dim2 == ECHO_DELAY && outputs.twice[0] == 1);
    *last = outputs.y[0];
    return ECHO_OK;
}

static void failed_flushes(float expected)
{
    for (long number = 0, status = 1; status; number++) {
        echo_model *model, *copy;
        echo_outputs outputs;
        assert(echo_create(&model) == ECHO_OK);
        assert(echo_run(model, x, 2, 64, gain, &outputs) == ECHO_OK);
        assert(echo_clone(model, &copy) == ECHO_OK); /* It has no buffers yet. */
        failing = allocations + number;
        status = echo_flush(copy, &outputs);
        failing = -1;
        assert(status ? status == ECHO_NO_MEMORY : number > 0);
        assert(!status || echo_flush(copy, &outputs) == ECHO_OK);
        assert(outputs.y_dim2 == 1 && outputs.y[0] == expected);
        echo_destroy(model), echo_destroy(copy);
    }
}

/* A large variable that is changed in place keeps its spare copy from run to run. */
static void in_place(void)
{
    tally_model *model;
    tally_outputs outputs;
    const int64_t place = 7;
    assert(tally_create(&model) == TALLY_OK && tally_run(model, &place, &outputs) == TALLY_OK);
    const long before = allocations;
    for (int round = 0; round < 9; round++) {
        assert(tally_run(model, &place, &outputs) == TALLY_OK && *outputs.output_0 == 2);
        assert(tally_reset(model) == TALLY_OK && tally_run(model, &place, &outputs) == TALLY_OK);
    }
    assert(allocations == before && TALLY_DELAY == 0);
    tally_destroy(model);
}

int main(void)
{
    echo_model *model;
    echo_outputs outputs;
    float first, last;
    for (size_t k = 0; k < sizeof x / sizeof *x; k++) x[k] = (float)(k % 17);
    assert(echo_create(&model) == ECHO_OK && clip(model, 64, &first) == ECHO_OK);
    const long before = allocations;
    for (int round = 0; round < 20; round++) {
        assert(clip(model, 1 + 3 * round, &last) == ECHO_OK);
        assert(clip(model, 64, &last) == ECHO_OK && last == first);
    }
    assert(allocations == before);

    assert(echo_run(model, x, 2, 64, gain, &outputs) == ECHO_OK);
    assert(echo_flush(NULL, &outputs) == ECHO_MISUSED);
    assert(echo_flush(model, NULL) == ECHO_MISUSED && strstr(echo_error(model), "null"));
    assert(echo_run_tensors(model, NULL, (echo_tensor[2]){0}) == ECHO_MISUSED);
    assert(echo_run(model, x, 1, 64, gain, &outputs) == ECHO_MODEL_FAILED);
    assert(echo_flush(model, &outputs) == ECHO_OK && outputs.y[0] == first);
    assert(echo_flush(model, &outputs) == ECHO_OK && outputs.y_dim2 == 0);
    echo_destroy(model);
    failed_flushes(first);
    in_place();
}
